package controller

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tidepool/tidepool/internal/install"
)

const leaseDuration = 15 * time.Second

// campaign runs lead whenever this process holds the lease, until the context ends.
func campaign(ctx context.Context, o Options, lead func(context.Context)) error {
	here := processTable()
	lock := &heirLock{here: here, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: o.Spec.AutoscalerNamespace(), Name: install.Name},
		Client:     o.Client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: fmt.Sprintf("%s%d_%s", here, os.Getpid(), rand.Text()[:6])},
	}}
	// The elector does not wait for a term to end, so this keeps terms apart.
	var acting sync.Mutex
	for ctx.Err() == nil {
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					acting.Lock()
					defer acting.Unlock()
					lead(ctx)
				},
				OnStoppedLeading: func() {},
			},
		})
		if err != nil {
			return err
		}
		elector.Run(ctx)
	}
	acting.Lock()
	defer acting.Unlock()
	return nil
}

// heirLock treats a lease as free when its holder is a process of this machine
// that has died, so that a restart does not wait for the lease to run out.
type heirLock struct {
	resourcelock.Interface
	here string
}

func (l *heirLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		return record, raw, err
	}
	if rest, neighbour := strings.CutPrefix(record.HolderIdentity, l.here); neighbour {
		digits, _, _ := strings.Cut(rest, "_")
		if pid, err := strconv.Atoi(digits); err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			record.HolderIdentity, raw = "", nil
		}
	}
	return record, raw, nil
}

// processTable names the set of processes among which a process ID means the
// same as here. Containers on one host can share a name, but not this.
func processTable() string {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	sum := sha256.Sum256(append(boot, namespace...))
	return fmt.Sprintf("%s_%x_", host, sum[:4])
}
