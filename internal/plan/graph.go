package plan

import (
	"fmt"
	"sync"
)

// sorted returns the resources with each after those that it needs, and
// otherwise in the given order.
func sorted(resources []Resource) ([]Resource, error) {
	byName := make(map[string]Resource, len(resources))
	for _, r := range resources {
		name := r.Describe().Name
		if byName[name] != nil {
			return nil, fmt.Errorf("two resources are named %s", name)
		}
		byName[name] = r
	}
	var order []Resource
	entered, placed := map[string]bool{}, map[string]bool{}
	var place func(r Resource) error
	place = func(r Resource) error {
		d := r.Describe()
		if placed[d.Name] {
			return nil
		}
		if entered[d.Name] {
			return fmt.Errorf("%s needs itself, through the resources that it needs", d.Name)
		}
		entered[d.Name] = true
		for _, name := range d.earlier() {
			need := byName[name]
			if need == nil {
				return fmt.Errorf("%s needs %s, which is not a resource", d.Name, name)
			}
			if need.Describe().Stage > d.Stage {
				return fmt.Errorf("%s needs %s, which comes at a later stage", d.Name, name)
			}
			if err := place(need); err != nil {
				return err
			}
		}
		placed[d.Name] = true
		order = append(order, r)
		return nil
	}
	for _, r := range resources {
		if err := place(r); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// graph holds, for each index, the indexes that must be visited before it.
type graph [][]int

func graphOf(order []Resource) graph {
	index := make(map[string]int, len(order))
	g := make(graph, len(order))
	for i, r := range order {
		d := r.Describe()
		index[d.Name] = i
		for _, need := range d.earlier() {
			g[i] = append(g[i], index[need])
		}
	}
	return g
}

func (g graph) reversed() graph {
	back := make(graph, len(g))
	for i, before := range g {
		for _, j := range before {
			back[j] = append(back[j], i)
		}
	}
	return back
}

// walk visits every index once those before it have been visited, in parallel.
func (g graph) walk(visit func(i int)) {
	visited := make([]chan struct{}, len(g))
	for i := range visited {
		visited[i] = make(chan struct{})
	}
	var all sync.WaitGroup
	for i, before := range g {
		all.Go(func() {
			defer close(visited[i])
			for _, j := range before {
				<-visited[j]
			}
			visit(i)
		})
	}
	all.Wait()
}
