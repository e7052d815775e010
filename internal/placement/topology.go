package placement

import (
	"slices"
	"strings"
)

// topology keeps the counts behind pod affinity and topology spread up to date,
// so that judging a node takes a few look-ups however many pods there are. A
// count is made when a pod first asks for it, and pods with equal terms share it.
type topology struct {
	shapes  map[*Shape]*shapeState
	byLabel map[label][]*shapeState
	tallies map[string]*tally
	// talliesByHint and repelsByHint find what a shape may match from its labels.
	// Under the zero label stand those that have no hint.
	talliesByHint map[label][]*tally
	spreads       []*tally
	repels        map[string]*repel
	repelsByHint  map[label][]*repel
}

func newTopology() topology {
	return topology{
		shapes: map[*Shape]*shapeState{}, byLabel: map[label][]*shapeState{},
		tallies: map[string]*tally{}, talliesByHint: map[label][]*tally{},
		repels: map[string]*repel{}, repelsByHint: map[label][]*repel{},
	}
}

// shapeState is what one cluster knows of a shape.
type shapeState struct {
	shape  *Shape
	placed []binding
	// feeds are the tallies that count this shape's pods; holds are its own
	// anti-affinity terms, and repelledBy those of others that match it.
	feeds      []*tally
	holds      []*repel
	repelledBy []*repel
	// The tallies for the shape's own terms, in their order; made on first use.
	asked                          bool
	affinity, antiAffinity, spread []*tally
}

type binding struct {
	pod  *Pod
	node *Node
}

// tally counts, for each value of a topology key, the pods that match all its matchers.
type tally struct {
	matchers []*matcher
	key      string
	pods     map[string]int
	total    int

	// The rest is for topology spread alone.
	includes func(*Node) bool
	// domains counts the included nodes of each value, and levels[n] the
	// domains that hold n pods.
	domains map[string]int
	levels  []int
}

// repel counts, for each value of a topology key, the pods that have one anti-affinity term.
type repel struct {
	*term
	pods map[string]int
}

func (c *Cluster) stateOf(s *Shape) *shapeState {
	if state := c.shapes[s]; state != nil {
		return state
	}
	state := &shapeState{shape: s}
	for i := range s.antiAffinity {
		state.holds = append(state.holds, c.repelFor(&s.antiAffinity[i]))
	}
	c.shapes[s] = state
	index := func(l label) {
		c.byLabel[l] = append(c.byLabel[l], state)
		for _, t := range c.talliesByHint[l] {
			c.offer(state, t)
		}
		for _, r := range c.repelsByHint[l] {
			if c.matches(&r.matcher, s) {
				state.repelledBy = append(state.repelledBy, r)
			}
		}
	}
	index(label{})
	for key, value := range s.Labels {
		index(label{key, value})
	}
	return state
}

func (c *Cluster) repelFor(t *term) *repel {
	id := t.id + "\x00" + t.key
	if known := c.repels[id]; known != nil {
		return known
	}
	r := &repel{term: t, pods: map[string]int{}}
	c.repels[id], c.repelsByHint[t.hint] = r, append(c.repelsByHint[t.hint], r)
	for _, state := range c.byLabel[t.hint] {
		if c.matches(&t.matcher, state.shape) {
			state.repelledBy = append(state.repelledBy, r)
		}
	}
	return r
}

// offer makes a shape's pods count in a tally if they match it.
func (c *Cluster) offer(state *shapeState, t *tally) {
	for _, m := range t.matchers {
		if !c.matches(m, state.shape) {
			return
		}
	}
	state.feeds = append(state.feeds, t)
	for _, b := range state.placed {
		t.countPod(b.pod, b.node, 1)
	}
}

func (c *Cluster) tallyFor(key, scope string, includes func(*Node) bool, matchers ...*matcher) *tally {
	parts := []string{key, scope}
	for _, m := range matchers {
		parts = append(parts, m.id)
	}
	id := strings.Join(parts, "\x00")
	if known := c.tallies[id]; known != nil {
		return known
	}
	t := &tally{matchers: matchers, key: key, pods: map[string]int{}, includes: includes}
	if includes != nil {
		t.domains, t.levels = map[string]int{}, []int{0}
		for n := range c.nodes {
			t.countNode(n, 1)
		}
		c.spreads = append(c.spreads, t)
	}
	hint := matchers[0].hint
	c.tallies[id], c.talliesByHint[hint] = t, append(c.talliesByHint[hint], t)
	for _, state := range c.byLabel[hint] {
		c.offer(state, t)
	}
	return t
}

func (c *Cluster) ask(state *shapeState) {
	s := state.shape
	state.asked = true
	// The scheduler counts a pod for an affinity term only if it matches all of them.
	var all []*matcher
	for i := range s.affinity {
		all = append(all, &s.affinity[i].matcher)
	}
	for _, t := range s.affinity {
		state.affinity = append(state.affinity, c.tallyFor(t.key, "", nil, all...))
	}
	for i := range s.antiAffinity {
		t := &s.antiAffinity[i]
		state.antiAffinity = append(state.antiAffinity, c.tallyFor(t.key, "", nil, &t.matcher))
	}
	for i := range s.spread {
		constraint := &s.spread[i]
		includes := func(n *Node) bool {
			for j := range s.spread {
				if _, ok := n.Object.Labels[s.spread[j].key]; !ok {
					return false
				}
			}
			return (!constraint.honourAffinity || s.selects(n)) && (!constraint.honourTaint || s.untolerated(n) == nil)
		}
		state.spread = append(state.spread, c.tallyFor(constraint.key, constraint.scope, includes, &constraint.matcher))
	}
}

func (c *Cluster) countNode(n *Node, sign int) {
	for _, t := range c.spreads {
		t.countNode(n, sign)
	}
}

// countNode counts a node without pods, so a domain that comes or goes holds none.
func (t *tally) countNode(n *Node, sign int) {
	if !t.includes(n) {
		return
	}
	value := n.Object.Labels[t.key]
	t.domains[value] += sign
	switch nodes := t.domains[value]; {
	case nodes == 0:
		delete(t.domains, value)
		t.levels[0]--
	case nodes == 1 && sign > 0:
		t.levels[0]++
	}
}

func (c *Cluster) countPod(p *Pod, n *Node, sign int) {
	state := c.stateOf(p.Shape)
	if sign > 0 {
		state.placed = append(state.placed, binding{p, n})
	} else {
		state.placed = without(state.placed, binding{p, n})
	}
	for _, t := range state.feeds {
		t.countPod(p, n, sign)
	}
	for _, r := range state.holds {
		if value, ok := n.Object.Labels[r.key]; ok {
			r.pods[value] += sign
		}
	}
}

func (t *tally) countPod(p *Pod, n *Node, sign int) {
	value, ok := n.Object.Labels[t.key]
	if !ok || t.includes != nil && (p.Terminating || !t.includes(n)) {
		return
	}
	before := t.pods[value]
	t.pods[value] = before + sign
	t.total += sign
	if t.includes != nil {
		if before+sign == len(t.levels) {
			t.levels = append(t.levels, 0)
		}
		t.levels[before]--
		t.levels[before+sign]++
	}
}

func (c *Cluster) fitTopology(s *Shape, n *Node) Misfit {
	state := c.stateOf(s)
	if !state.asked {
		c.ask(state)
	}
	nodeLabels := n.Object.Labels
	for _, t := range state.antiAffinity {
		if value, ok := nodeLabels[t.key]; ok && t.pods[value] > 0 {
			return Misfit{AntiAffinity, t.key}
		}
	}
	for _, r := range state.repelledBy {
		if value, ok := nodeLabels[r.key]; ok && r.pods[value] > 0 {
			return Misfit{Repelled, r.key}
		}
	}
	for i, t := range state.spread {
		value, ok := nodeLabels[t.key]
		if !ok {
			return Misfit{MissingTopology, t.key}
		}
		constraint, fewest := &s.spread[i], 0
		if len(t.domains) >= constraint.minDomains {
			fewest = max(slices.IndexFunc(t.levels, func(domains int) bool { return domains > 0 }), 0)
		}
		if t.pods[value]+constraint.self-fewest > constraint.maxSkew {
			return Misfit{Spread, t.key}
		}
	}
	return fitAffinity(state, nodeLabels)
}

func fitAffinity(state *shapeState, nodeLabels map[string]string) Misfit {
	var misfit Misfit
	matching := 0
	for _, t := range state.affinity {
		value, ok := nodeLabels[t.key]
		if !ok {
			return Misfit{MissingTopology, t.key}
		}
		if matching += t.total; t.pods[value] == 0 {
			misfit = Misfit{Affinity, t.key}
		}
	}
	// The first of a set of pods that seek each other may go anywhere.
	if !misfit.OK() && matching == 0 && slices.Contains(state.feeds, state.affinity[0]) {
		return Misfit{}
	}
	return misfit
}
