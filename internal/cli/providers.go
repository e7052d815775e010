package cli

import (
	"slices"
	"strings"

	"github.com/tidepool/tidepool/internal/check"
	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/provider"
	"github.com/tidepool/tidepool/internal/provider/attached"
	"github.com/tidepool/tidepool/internal/provider/eks"
	"github.com/tidepool/tidepool/internal/provider/local"
	"github.com/tidepool/tidepool/internal/provider/oke"
	"github.com/tidepool/tidepool/internal/spec"
)

// providerRow is all that the commands know of a provider.
type providerRow struct {
	open         func(provider.Options) (provider.Provider, error)
	capabilities func(*spec.Cluster) check.Capabilities
}

// providers holds those that make whole clusters.
var providers = map[spec.Provider]providerRow{
	spec.Local: {local.Open, func(*spec.Cluster) check.Capabilities { return local.Capabilities() }},
	spec.EKS:   {eks.Open, eks.Capabilities},
	spec.OKE:   {oke.Open, oke.Capabilities},
}

// rowFor chooses by a spec's provider and manage.
func rowFor(c *spec.Cluster) (providerRow, bool) {
	row, ok := providers[c.Provider]
	if !ok && c.Manage == spec.ManageAutoscaler && slices.Contains(attached.Providers(), c.Provider) {
		return providerRow{attached.Open, attached.OwnIdentity}, true
	}
	return row, ok
}

func providerNames() []string {
	var names []string
	for name := range providers {
		names = append(names, string(name))
	}
	slices.Sort(names)
	return names
}

func unavailable(name spec.Provider) finding.Finding {
	others := strings.Join(providerNames(), ", ")
	if slices.Contains(attached.Providers(), name) {
		return finding.ProviderUnavailable.Errorf("this build of tidepool cannot make clusters on provider %q", name).
			Fixf("write manage: autoscaler to install only the autoscaler in a cluster made elsewhere, or use one of: %s", others)
	}
	return finding.ProviderUnavailable.Errorf("this build of tidepool has no provider %q", name).Fixf("use one of: %s", others)
}
