// Package lifecycle owns the order of a plan, an apply and a destroy, on any provider.
package lifecycle

import (
	"context"
	"errors"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/plan"
	"github.com/tidepool/tidepool/internal/progress"
	"github.com/tidepool/tidepool/internal/provider"
	"github.com/tidepool/tidepool/internal/spec"
)

// Run is one command on one cluster.
type Run struct {
	Spec        *spec.Cluster
	Provider    provider.Provider
	Progress    progress.Reporter
	Holder      string
	Adopt       bool
	AllowDelete []string
	Confirm     func(Preview) error
}

// Preview is what a run is about to do.
type Preview struct {
	Account  provider.Account `json:"account"`
	Changes  []plan.Change    `json:"changes"`
	Billing  []string         `json:"billing"`
	Findings finding.List     `json:"findings"`
}

// Plan says what Apply would do.
func (r Run) Plan(context.Context) (Preview, error) { return Preview{}, errors.ErrUnsupported }

// Apply converges the cluster.
func (r Run) Apply(context.Context) (Preview, error) { return Preview{}, errors.ErrUnsupported }

// Destroy removes what tidepool made.
func (r Run) Destroy(context.Context) (Preview, error) { return Preview{}, errors.ErrUnsupported }
