package model

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Cluster is a declared cluster.
type Cluster struct {
	Name       Value[string]
	Version    Value[string]
	Zones      Strings
	Pools      Value[[]Pool]
	Autoscaler Autoscaler
	Network    Network
	Window     Window
	Faults     []Fault
}

// Pool is a node pool. Its sizes are totals over its zones.
type Pool struct {
	Source
	Name                     Value[string]
	Version                  Value[string]
	Node                     Size
	Disk                     Value[resource.Quantity]
	MaxPods                  Value[int]
	Min, Max, Initial        Value[int]
	MaxSurge, MaxUnavailable Value[int]
	Zones                    Strings
	Labels                   []Label
	Taints                   []Taint
}

// Size is an amount of vCPUs and memory.
type Size struct {
	CPU, Memory Value[resource.Quantity]
}

// Label is a label on a pool's nodes. Its place is that of its value.
type Label struct {
	Key   string
	Value Value[string]
}

// Taint is a taint on a pool's nodes.
type Taint struct {
	Key, Value, Effect Value[string]
}

// Autoscaler is what scales the pools.
type Autoscaler struct {
	// Pool is the pool that it runs on.
	Pool                Value[string]
	Namespace           Value[string]
	Limits, Resources   Size
	RegistrationTimeout Value[time.Duration]
}

// Network is the cluster's addresses, and who can reach its API.
type Network struct {
	CIDR, PodCIDR, ServiceCIDR Value[string]
	Public                     Value[bool]
	Allow                      Strings
}

// Window is when a cloud may upgrade the cluster.
type Window struct {
	Start Value[string]
	Days  Strings
}

// Fault is a failure injected into a pool, or into one zone of it.
type Fault struct {
	Pool, Zone Value[string]
}
