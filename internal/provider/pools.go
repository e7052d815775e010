package provider

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/tidepool/tidepool/internal/plan"
	"github.com/tidepool/tidepool/internal/progress"
	"github.com/tidepool/tidepool/internal/spec"
)

// Pools turns a provider's pool operations into resources of a plan.
type Pools struct {
	Spec     *spec.Cluster
	Driver   PoolDriver
	Scaler   Scaler
	Connect  func(context.Context) (*rest.Config, error)
	Progress progress.Reporter
	// Fields holds the pool fields that the provider keeps, by their path in a
	// pool such as "upgrade.maxSurge", with the effect of a change.
	Fields    map[string]plan.Effect
	Needs     []string
	Contained bool
	// Name makes a cloud name; when nil, that is pool-hash.
	Name    func(pool, hash string) string
	Billing func(spec.Pool) string
}

// Resources returns a resource for each pool that is declared or live.
func (p Pools) Resources(context.Context) ([]plan.Resource, error) {
	return nil, errors.ErrUnsupported
}
