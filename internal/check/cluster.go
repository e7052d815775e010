package check

import (
	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/model"
)

// Cluster returns the faults of a declared cluster, whatever input it came from.
func Cluster(c model.Cluster) finding.List {
	r := rules{Cluster: c}
	for _, p := range c.Pools.V {
		if least, ok := p.Min.Get(); ok && p.Max.Known() && least > p.Max.V {
			r.findings = append(r.findings, finding.MinAboveMax.Errorf("%s is above %s", p.Min.Name, p.Max.Name).Fixf("lower it").At(p.Min.File, p.Min.Line))
		}
	}
	return r.findings
}

type rules struct {
	model.Cluster
	findings finding.List
}
