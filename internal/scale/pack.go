package scale

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidepool/tidepool/internal/placement"
)

// A packing places runs, opening nodes as it sees fit, and returns what is left.
// The same packing on the same world always does the same.
type packing func() []run

// outcome is how good a packing was.
type outcome struct {
	left int
	// spend holds the cost of the bought nodes at each priority, the lowest first.
	spend []float64
	// used holds the options of the nodes that got pods, and load sums those pods.
	used []*option
	load placement.Resources
}

func (a outcome) better(b outcome) bool {
	return cmp.Or(cmp.Compare(a.left, b.left), slices.CompareFunc(a.spend, b.spend, compareCost)) < 0
}

func (a outcome) free() bool {
	return !slices.ContainsFunc(a.spend, func(c float64) bool { return c > 0 })
}

func compareCost(a, b float64) int {
	if math.Abs(a-b) <= 1e-9*max(a, b) {
		return 0
	}
	return cmp.Compare(a, b)
}

// try runs a packing and takes it back.
func (w *world) try(pack packing) outcome {
	start := w.checkpoint()
	defer w.revert(start)
	var priorities []int
	for _, p := range w.pools {
		priorities = append(priorities, p.Priority)
	}
	slices.Sort(priorities)
	result := outcome{left: countPods(pack()), spend: make([]float64, len(priorities))}
	needed := make([]int, len(w.options))
	for _, n := range w.opened[start.opened:] {
		if n.expects() == 0 {
			continue
		}
		o := n.option
		result.used = append(result.used, o)
		for _, p := range n.Pods[n.base:] {
			result.load.Add(&p.Requests, 1)
		}
		if needed[o.index]++; needed[o.index] > o.credit {
			result.spend[slices.Index(priorities, o.pool.Priority)] += o.price()
		}
	}
	return result
}

// price is the option's cost, but never nothing: of free nodes, fewer are better too.
func (o *option) price() float64 { return max(o.cost, 1e-6) }

// bestPacking tries several ways to place the runs, and returns the one that
// places the most pods, then spares the pools of low priority, then costs least.
func (w *world) bestPacking(runs []run) packing {
	present := w.where(ready, starting)
	over := func(prepare func(), place placer) packing {
		return func() []run {
			prepare()
			nodes := append(slices.Clip(present), w.opened...)
			return w.buyOneByOne(w.fill(runs, nodes, place), nodes)
		}
	}
	best := over(w.openCredit, worstFit)
	score := w.try(best)
	consider := func(pack packing) outcome {
		result := w.try(pack)
		if result.better(score) {
			best, score = pack, result
		}
		return result
	}
	settled := func() bool { return score.left == 0 && score.free() }
	if settled() {
		return best
	}
	// Planning as if no machine were on its way repeats the plan that ordered
	// them. So a restart or a new pod never buys the same thing twice.
	plain := consider(over(func() {}, firstFit))
	if !settled() && slices.ContainsFunc(w.options, func(o *option) bool { return o.credit > 0 }) {
		consider(over(w.openCredit, firstFit))
	}
	// Filling one node at a time strands CPU on some and memory on others. Fewer
	// nodes of the same kinds, all opened first and filled evenly, often do.
	kinds := interleaved(plain.used)
	for count := enough(kinds, &plain.load); count < len(kinds) && !settled(); {
		first := kinds[:count]
		result := consider(over(func() {
			for _, o := range first {
				if w.available(o) {
					w.open(o)
				}
			}
		}, worstFit))
		overflow := len(result.used) - count
		if overflow <= 0 {
			break
		}
		count += max(1, overflow/3, count/200)
	}
	return best
}

// interleaved orders nodes so that every prefix has each option in proportion,
// and at least one of each.
func interleaved(used []*option) []*option {
	totals, seen := map[*option]float64{}, map[*option]float64{}
	for _, o := range used {
		totals[o]++
	}
	type ranked struct {
		*option
		rank float64
	}
	all := make([]ranked, len(used))
	for i, o := range used {
		all[i] = ranked{o, seen[o] / totals[o]}
		seen[o]++
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	ordered := make([]*option, len(all))
	for i, r := range all {
		ordered[i] = r.option
	}
	return ordered
}

// enough returns the length of the shortest prefix that has room for the load.
func enough(kinds []*option, load *placement.Resources) int {
	var room placement.Resources
	for i, o := range kinds {
		if room.Add(&o.room, 1); room.Pods >= load.Pods && covers(&room, load) {
			return i + 1
		}
	}
	return len(kinds)
}

// buyOneByOne opens the node that places the most for its cost, again and again.
// The nodes given are full, but for pods that wait for other pods.
func (w *world) buyOneByOne(runs []run, nodes []*node) []run {
	// One node that takes all that is left can be cheaper than the small ones
	// that each look better by themselves.
	var shortcut struct {
		at     checkpoint
		runs   []run
		option *option
		total  float64
	}
	nodes = slices.Clip(nodes)
	spent := 0.0
	for len(runs) > 0 {
		at := w.checkpoint()
		best, final := w.bestNode(runs)
		if best == nil {
			break
		}
		if final != nil && (shortcut.option == nil || spent+final.price() < shortcut.total) {
			shortcut.at, shortcut.runs, shortcut.option, shortcut.total = at, runs, final, spent+final.price()
		}
		n := w.open(best)
		nodes = append(slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !hasRoom(n, runs) }), n)
		runs, spent = w.fill(w.stock(n, runs), nodes, socialOnly), spent+best.price()
	}
	if shortcut.option != nil && (len(runs) > 0 || compareCost(shortcut.total, spent) <= 0) {
		w.revert(shortcut.at)
		return w.stock(w.open(shortcut.option), shortcut.runs)
	}
	return runs
}

// hasRoom reports whether a pod that waits for other pods could yet use the node.
func hasRoom(n *node, runs []run) bool {
	return slices.ContainsFunc(runs, func(r run) bool { return r.head().Social() && n.Lacks(&r.head().Requests) == "" })
}

func socialOnly(w *world, r run, nodes []*node) int {
	if !r.head().Social() {
		return 0
	}
	return firstFit(w, r, nodes)
}

// stock fills one new node, and returns what is left.
func (w *world) stock(n *node, runs []run) []run {
	left := make([]run, 0, len(runs))
	for _, r := range runs {
		for r.fits[n.option.index] && len(r.pods) > 0 && w.cluster.Fit(r.head(), n.Node).OK() {
			w.cluster.Bind(r.head(), n.Node)
			r.pods = r.pods[1:]
		}
		if len(r.pods) > 0 {
			left = append(left, r)
		}
	}
	return left
}

// bestNode returns the option whose next node does the most for its cost, among
// those of the highest priority that help at all; and the cheapest of them whose
// node takes every pod. Either may be nil.
func (w *world) bestNode(runs []run) (best, final *option) {
	candidates := slices.DeleteFunc(slices.Clone(w.options), func(o *option) bool { return !w.available(o) })
	slices.SortFunc(candidates, func(a, b *option) int {
		return cmp.Or(cmp.Compare(b.pool.Priority, a.pool.Priority), w.preferred(a, b))
	})
	bestYield := 0.0
	for _, o := range candidates {
		if best != nil && o.pool.Priority < best.pool.Priority {
			break
		}
		at := w.checkpoint()
		n := w.open(o)
		left, value := w.stock(n, runs), 0.0
		for _, p := range n.Pods[n.base:] {
			// Even a pod that requests nothing is worth placing.
			value += worth(&p.Requests) + 1e-4
		}
		w.revert(at)
		if yield := value / o.price(); compareCost(yield, bestYield) > 0 {
			best, bestYield = o, yield
		}
		if len(left) == 0 && (final == nil || compareCost(o.price(), final.price()) < 0) {
			final = o
		}
	}
	return best, final
}
