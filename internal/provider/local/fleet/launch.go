package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidepool/tidepool/internal/spec"
)

// machineLimit is the size that Kubernetes is built for. It keeps a mistyped
// number from exhausting this machine's memory.
const machineLimit = 5000

// converge launches and retires machines until every group has its target, as far as faults allow.
func (s *State) converge(now time.Time) {
	for i := range s.Pools {
		p := &s.Pools[i]
		if p.Settings.AutoUpgrade && p.Settings.Kubernetes.Before(s.Kubernetes) {
			p.Settings.Kubernetes = s.Kubernetes
		}
		tags := map[string]string{}
		maps.Copy(tags, s.Cluster.Tags)
		maps.Copy(tags, p.Tags)
		for _, zone := range p.Zones {
			s.convergeGroup(p, zone, tags, now)
		}
	}
	s.Pools = slices.DeleteFunc(s.Pools, func(p Pool) bool { return p.Deleting && !s.hasMachines(p.Name) })
}

func (s *State) convergeGroup(p *Pool, zone string, tags map[string]string, now time.Time) {
	if !s.faulty(p, zone, spec.FaultNoCapacity) {
		for n := s.count(p.Name, zone); n < p.Targets[zone] && len(s.Machines) < machineLimit; n++ {
			s.launch(p, zone, now)
		}
	}
	goesUnready := s.faulty(p, zone, spec.FaultGoesUnready)
	kept := 0
	for i := range s.Machines {
		m := &s.Machines[i]
		if m.Pool != p.Name || m.Zone != zone || m.Deleting {
			continue
		}
		kept++
		m.Deleting = kept > p.Targets[zone]
		m.Tags = tags
		if goesUnready && m.Defect == "" {
			m.Defect = spec.FaultGoesUnready
		}
	}
}

func (s *State) launch(p *Pool, zone string, now time.Time) {
	s.Launched++
	// The ID is also the value of the host name label, which holds 63 characters.
	prefix := strings.TrimRight(p.Name[:min(len(p.Name), 50)], "-.")
	m := Machine{
		ID:         fmt.Sprintf("%s-%04d", prefix, s.Launched),
		Pool:       p.Name,
		Zone:       zone,
		Kubernetes: p.Settings.Kubernetes,
		Created:    now,
		Booted:     now.Add(s.Cluster.BootTime),
	}
	if s.faulty(p, zone, spec.FaultNeverRegisters) {
		m.Defect = spec.FaultNeverRegisters
	}
	s.Machines = append(s.Machines, m)
}

// count returns how many machines fill a group's target.
func (s *State) count(pool, zone string) int {
	n := 0
	for i := range s.Machines {
		if m := &s.Machines[i]; m.Pool == pool && m.Zone == zone && !m.Deleting {
			n++
		}
	}
	return n
}
