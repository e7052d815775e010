package install

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/kube"
	"github.com/tidepool/tidepool/internal/progress"
	"github.com/tidepool/tidepool/internal/report"
	"github.com/tidepool/tidepool/internal/spec"
)

// AwaitHealthy waits until the autoscaler itself reports every pool, under the
// settings that are now installed. A running process proves nothing.
func AwaitHealthy(ctx context.Context, client *kube.Client, c *spec.Cluster, step progress.Step) error {
	began := time.Now()
	patience := min(max(c.RegistrationTimeout(), 45*time.Second), 5*time.Minute)
	for {
		lacking, err := tidepoolLacks(ctx, client, c)
		if err != nil {
			lacking = err.Error()
		}
		if lacking == "" {
			return nil
		}
		waited := time.Since(began)
		if waited > patience {
			return finding.AutoscalerUnhealthy.Errorf("the autoscaler is installed, but does not work after %s\n%s", patience, lacking).
				Fixf("read the autoscaler's log, mend the cause, and run apply again").Err()
		}
		if waited > time.Second {
			step.Update(lacking)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(20*time.Millisecond+waited/10, 2*time.Second)):
		}
	}
}

// tidepoolLacks says what keeps our engine from counting as healthy, or nothing.
func tidepoolLacks(ctx context.Context, client *kube.Client, c *spec.Cluster) (string, error) {
	text, err := settingsText(ctx, client, c.AutoscalerNamespace())
	if err != nil {
		return "", err
	}
	last, err := report.Read(ctx, client, c.AutoscalerNamespace())
	switch {
	case err != nil:
		return "", err
	case !last.Fresh(time.Now()):
		return "it has not reported", nil
	case last.Paused != "":
		return "it does not act: " + last.Paused, nil
	case last.Settings != Digest(text):
		return "it has not taken up the new settings", nil
	}
	for _, pool := range c.Pools {
		if !slices.ContainsFunc(last.Pools, func(p report.Pool) bool { return p.Name == pool.Name }) {
			return fmt.Sprintf("it does not see pool %q", pool.Name), nil
		}
	}
	return "", nil
}
