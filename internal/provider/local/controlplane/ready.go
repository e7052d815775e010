package controlplane

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/spec"
)

// await polls check, which depends on the child called name. Any child's death ends the wait.
func (p *Plane) await(ctx context.Context, name string, check func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := check(attempt)
		cancel()
		if err == nil && len(p.children.died) == 0 {
			return nil
		}
		select {
		case death := <-p.children.died:
			return p.failure(death.name, death.err)
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
			return p.failure(name, fmt.Errorf("%w: %w", context.Cause(ctx), err))
		case <-time.After(25 * time.Millisecond):
		}
	}
}

func (p *Plane) failure(name string, cause error) error {
	log := logPath(p.options.Dir, name)
	return finding.ControlPlaneFailed.Errorf("%s %s did not start: %v\n%s", name, p.options.Programs.Version, cause, tail(log)).
		Fixf("mend the cause, then run the command again; the whole log is %s", log).Err()
}

// podsAdmitted checks what admission asks of every pod: a ServiceAccount and,
// before 1.21, its token Secret.
func podsAdmitted(ctx context.Context, client kubernetes.Interface, version spec.Version) error {
	account, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if version.Minor() < 21 && len(account.Secrets) == 0 {
		return errors.New("the default ServiceAccount has no token")
	}
	return nil
}
