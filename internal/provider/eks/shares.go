package eks

import (
	"slices"
)

// share is one node group's part of a pool.
type share struct{ min, max, size int }

// spread raises the smallest part that is under its limit, until the parts add up to total.
func spread(total int, parts, limits []int) []int {
	parts = slices.Clone(parts)
	for _, part := range parts {
		total -= part
	}
	for ; total > 0; total-- {
		smallest := -1
		for i, part := range parts {
			if part < limits[i] && (smallest < 0 || part < parts[smallest]) {
				smallest = i
			}
		}
		if smallest < 0 {
			break
		}
		parts[smallest]++
	}
	return parts
}

// divide splits a pool's bounds over groups of these sizes, of which there are at
// most highest. No size moves unless the pool's total is outside its bounds.
func divide(lowest, highest int, sizes []int) []share {
	n := len(sizes)
	// EKS takes no max below one.
	maxes := spread(highest, spread(highest, slices.Repeat([]int{1}, n), sizes), slices.Repeat([]int{highest}, n))
	kept := make([]int, n)
	for i := range kept {
		kept[i] = min(sizes[i], maxes[i])
	}
	mins := spread(lowest, spread(lowest, make([]int, n), kept), maxes)
	shares := make([]share, n)
	for i := range shares {
		shares[i] = share{min: mins[i], max: maxes[i], size: max(kept[i], mins[i])}
	}
	return shares
}
