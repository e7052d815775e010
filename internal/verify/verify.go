// Package verify owns the proof that a cluster autoscales.
package verify

import (
	"context"
	"errors"
	"time"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/kube"
	"github.com/tidepool/tidepool/internal/progress"
	"github.com/tidepool/tidepool/internal/provider"
	"github.com/tidepool/tidepool/internal/spec"
)

// Options says what to prove.
type Options struct {
	Client   *kube.Client
	Spec     *spec.Cluster
	Scaler   provider.Scaler
	Pools    []string
	Selector string
	UpOnly   bool
	Timeout  time.Duration
	Progress progress.Reporter
	Confirm  func(intent string) error
}

// The results of a pool.
const (
	Passed  = "passed"
	Failed  = "failed"
	Skipped = "skipped"
)

// Report is what was proven.
type Report struct {
	OK       bool         `json:"ok"`
	Pools    []PoolResult `json:"pools"`
	Findings finding.List `json:"findings"`
}

// PoolResult is what was proven of one pool.
type PoolResult struct {
	Name             string  `json:"name"`
	Result           string  `json:"result"`
	Reason           string  `json:"reason,omitempty"`
	ScaleUpSeconds   float64 `json:"scaleUpSeconds,omitempty"`
	ScaleDownSeconds float64 `json:"scaleDownSeconds,omitempty"`
}

// Run proves that the pools grow and shrink.
func Run(context.Context, Options) (Report, error) { return Report{}, errors.ErrUnsupported }
