package cli

import (
	"slices"

	"github.com/tidepool/tidepool/internal/check"
	"github.com/tidepool/tidepool/internal/provider"
	"github.com/tidepool/tidepool/internal/provider/local"
	"github.com/tidepool/tidepool/internal/spec"
)

// providerRow is all that the commands know of a provider.
type providerRow struct {
	open         func(provider.Options) (provider.Provider, error)
	capabilities func() check.Capabilities
}

var providers = map[spec.Provider]providerRow{
	spec.Local: {local.Open, local.Capabilities},
}

func providerNames() []string {
	var names []string
	for name := range providers {
		names = append(names, string(name))
	}
	slices.Sort(names)
	return names
}
