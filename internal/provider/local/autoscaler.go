package local

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/install"
	"github.com/tidepool/tidepool/internal/plan"
	"github.com/tidepool/tidepool/internal/progress"
	"github.com/tidepool/tidepool/internal/provider"
	"github.com/tidepool/tidepool/internal/provider/local/folder"
	"github.com/tidepool/tidepool/internal/provider/local/machineapi"
	"github.com/tidepool/tidepool/internal/spec"
)

// failedStarts is how often the autoscaler must end early to count as broken.
const failedStarts = 4

// autoscalerProcess is the resource for what a Deployment is on a cloud.
type autoscalerProcess struct{ *local }

func (a autoscalerProcess) Describe() plan.Description {
	return plan.Description{
		Name:      "autoscaler-process",
		Needs:     []string{provider.ClusterResource, install.ResourceName},
		Stage:     plan.AfterNodes,
		Contained: true,
	}
}

func (a autoscalerProcess) account() folder.Account {
	namespace, name := install.ServiceAccount(a.spec)
	return folder.Account{Namespace: namespace, Name: name}
}

func (a autoscalerProcess) Read(ctx context.Context) (plan.State, error) {
	status, err := a.api.Status(ctx)
	if err != nil || status.Autoscaler == nil {
		return plan.State{}, err
	}
	state := plan.State{Exists: true}
	switch {
	case status.Autoscaler.Account != a.account():
		state.Unfinished = "it runs under another ServiceAccount"
	case status.Autoscaler.Failures >= failedStarts && status.PIDs[machineapi.AutoscalerProcess] == 0:
		state.Unfinished = "it keeps failing"
	}
	return state, nil
}

func (a autoscalerProcess) Apply(ctx context.Context, change plan.Change, step progress.Step) error {
	if change.Action == plan.Delete {
		return a.api.StopAutoscaler(ctx)
	}
	data, err := spec.Marshal(a.spec)
	if err != nil {
		return err
	}
	if err := a.folder.Write(folder.AutoscalerSpec, data); err != nil {
		return err
	}
	if err := a.api.StartAutoscaler(ctx, a.account()); err != nil {
		return err
	}
	ctx, healthy := context.WithCancel(ctx)
	defer healthy()
	waits, ctx := errgroup.WithContext(ctx)
	waits.Go(func() error { return a.awaitFailure(ctx) })
	waits.Go(func() error {
		defer healthy()
		return install.AwaitHealthy(ctx, install.Options{Spec: a.spec, Connect: a.Connect}, step)
	})
	return waits.Wait()
}

// awaitFailure spares the user a timeout when the process cannot start. It returns nil when ctx ends.
func (a autoscalerProcess) awaitFailure(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(200 * time.Millisecond):
		}
		status, err := a.api.Status(ctx)
		if err != nil {
			err = a.api.Running()
		}
		if err != nil {
			return err
		}
		if process := status.Autoscaler; process != nil && process.Failures >= failedStarts {
			return finding.ProcessFailed.Errorf("the autoscaler does not start: %s", process.LastFailure).
				Fixf("mend the cause and apply again; its log is %s", a.folder.Path(folder.AutoscalerLog)).Err()
		}
	}
}
