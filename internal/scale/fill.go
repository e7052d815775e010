package scale

import (
	"bytes"
	"cmp"
	"container/heap"
	"slices"

	"github.com/tidepool/tidepool/internal/placement"
)

// run is pods that fit the same nodes, so that one look serves them all.
type run struct {
	pods []*Pod
	// size is the larger of a pod's shares of a typical node.
	size float64
	// fits says for each option whether a pod could use an empty node of it.
	fits    []bool
	choices int
}

func (r run) head() *placement.Pod { return &r.pods[0].Pod }

func countPods(runs []run) int {
	total := 0
	for _, r := range runs {
		total += len(r.pods)
	}
	return total
}

// runsOf groups pods by shape, the largest first.
func runsOf(pods []*Pod, typical *placement.Resources) []run {
	pods = slices.Clone(pods)
	slices.SortFunc(pods, func(a, b *Pod) int {
		if a.Shape != b.Shape {
			return bytes.Compare(a.ID[:], b.ID[:])
		}
		return cmp.Or(cmp.Compare(len(a.Claims), len(b.Claims)), cmp.Compare(a.Name, b.Name))
	})
	var runs []run
	for len(pods) > 0 {
		n := 1
		for n < len(pods) && pods[n].Shape == pods[0].Shape && len(pods[n].Claims) == 0 {
			n++
		}
		runs, pods = append(runs, run{pods: pods[:n:n], size: pods[0].Requests.Share(typical)}), pods[n:]
	}
	slices.SortStableFunc(runs, func(a, b run) int {
		return cmp.Or(cmp.Compare(b.size, a.size), cmp.Compare(worth(&b.head().Requests), worth(&a.head().Requests)))
	})
	return runs
}

// A placer puts as many pods of a run as it can on some nodes, and returns how many.
type placer func(w *world, r run, nodes []*node) int

// fill places runs on nodes, and returns what is left. Pods that wait for other
// pods get another turn for as long as any pod finds a place.
func (w *world) fill(runs []run, nodes []*node, place placer) []run {
	for round, placed := 0, 1; placed > 0; round++ {
		placed = 0
		var left []run
		for _, r := range runs {
			if round == 0 || r.head().Social() {
				n := place(w, r, nodes)
				placed, r.pods = placed+n, r.pods[n:]
			}
			if len(r.pods) > 0 {
				left = append(left, r)
			}
		}
		runs = left
	}
	return runs
}

// firstFit fills the nodes in their order, which leaves the last ones free.
func firstFit(w *world, r run, nodes []*node) int {
	// skipped holds the nodes passed over that may have room after another pod is placed.
	var skipped []*node
	fits := func(p *Pod, n *node) bool { return w.cluster.Fit(&p.Pod, n.Node).OK() }
	for i, p := range r.pods {
		var chosen *node
		if j := slices.IndexFunc(skipped, func(n *node) bool { return fits(p, n) }); j >= 0 {
			chosen = skipped[j]
		}
		for chosen == nil && len(nodes) > 0 {
			n := nodes[0]
			if !n.out {
				misfit := w.cluster.Fit(&p.Pod, n.Node)
				if misfit.OK() {
					chosen = n
					break
				}
				if misfit.Passing() {
					skipped = append(skipped, n)
				}
			}
			nodes = nodes[1:]
		}
		if chosen == nil {
			return i
		}
		w.cluster.Bind(&p.Pod, chosen.Node)
	}
	return len(r.pods)
}

// worstFit puts each pod on the node that it leaves the least loaded, much as
// the scheduler does. Over enough nodes, this keeps CPU and memory in step.
func worstFit(w *world, r run, nodes []*node) int {
	request := &r.head().Requests
	queue := make(loadQueue, 0, len(nodes))
	for i, n := range nodes {
		if !n.out && n.Lacks(request) == "" {
			queue = append(queue, loaded{n, loadWith(n, request), i})
		}
	}
	heap.Init(&queue)
	var skipped []loaded
	for i, p := range r.pods {
		for {
			if len(queue) == 0 {
				return i
			}
			top := &queue[0]
			misfit := w.cluster.Fit(&p.Pod, top.node.Node)
			if misfit.OK() {
				w.cluster.Bind(&p.Pod, top.node.Node)
				top.load = loadWith(top.node, request)
				heap.Fix(&queue, 0)
				break
			}
			if dropped := heap.Pop(&queue).(loaded); misfit.Passing() {
				skipped = append(skipped, dropped)
			}
		}
		for _, again := range skipped {
			heap.Push(&queue, again)
		}
		skipped = skipped[:0]
	}
	return len(r.pods)
}

// loadWith says how loaded a node would be with one more request.
func loadWith(n *node, request *placement.Resources) float64 {
	cpu := float64(n.Used.MilliCPU+request.MilliCPU) / float64(max(n.Allocatable.MilliCPU, 1))
	memory := float64(n.Used.Memory+request.Memory) / float64(max(n.Allocatable.Memory, 1))
	pods := float64(n.Used.Pods+1) / float64(max(n.Allocatable.Pods, 1))
	return max(cpu, memory, pods)
}

type loaded struct {
	node  *node
	load  float64
	order int
}

// loadQueue is a heap with the least loaded node on top.
type loadQueue []loaded

func (q loadQueue) Len() int { return len(q) }
func (q loadQueue) Less(i, j int) bool {
	return q[i].load < q[j].load || q[i].load == q[j].load && q[i].order < q[j].order
}
func (q loadQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *loadQueue) Push(x any)   { *q = append(*q, x.(loaded)) }
func (q *loadQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
