package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/provider"
	"github.com/tidepool/tidepool/internal/spec"
)

// named is the flags that point at a cloud cluster, with or without a spec.
type named struct {
	file, provider, name, region string
	compartment, clusterID       string
}

func (n *named) flags(cmd *cobra.Command) {
	fileFlag(cmd, &n.file)
	cmd.Flags().StringVar(&n.provider, "provider", "", "without a spec, the provider's `NAME`")
	cmd.Flags().StringVar(&n.name, "name", "", "without a spec, the cluster's `NAME`")
	cmd.Flags().StringVar(&n.region, "region", "", "without a spec, the cluster's `REGION`")
	cmd.Flags().StringVar(&n.compartment, "compartment", "", "without a spec, the `OCID` of an OKE cluster's compartment")
	completeWith(cmd, "provider", providerNames()...)
}

// openNamed opens the provider for a cluster of which only the place need be
// known, so a spec may lack what makes a cluster.
func (s *session) openNamed(n named) (*cluster, error) {
	c := &spec.Cluster{APIVersion: spec.APIVersion, Kind: spec.Kind, Name: n.name, Provider: spec.Provider(n.provider), Region: n.region}
	if c.Provider == spec.OKE {
		c.OKE = &spec.OKESection{Compartment: n.compartment}
	}
	if n.file != "" {
		doc, findings, err := s.read(n.file)
		if err != nil {
			return nil, unreadable(n.file, "-f", err)
		}
		if doc == nil {
			return nil, findings.Err()
		}
		c, doc.Cluster.Manage = doc.Cluster, ""
	}
	var missing []string
	for _, part := range [][2]string{{"--provider", string(c.Provider)}, {"--name", c.Name}, {"--region", c.Region}} {
		if part[1] == "" && c.Provider != spec.Local {
			missing = append(missing, part[0])
		}
	}
	if len(missing) > 0 {
		return nil, usageError{finding.WrongUsage.Errorf("the cluster is not named in full").
			Fixf("pass %s, or -f with a spec that states them", strings.Join(missing, ", ")).Err()}
	}
	row, available := providers[c.Provider]
	if !available {
		return nil, usageError{unavailable(c.Provider).Err()}
	}
	if c.Provider == spec.Local {
		return &cluster{spec: c}, nil
	}
	opened, err := row.open(provider.Options{Spec: c, Progress: s, Getenv: s.Getenv, ClusterID: n.clusterID})
	return &cluster{target: target{file: n.file}, spec: c, provider: opened}, err
}
