package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidepool/tidepool/internal/finding"
	"github.com/tidepool/tidepool/internal/plan"
	"github.com/tidepool/tidepool/internal/provider"
)

// inventoryTimeout keeps a cluster that does not answer from holding up its own removal.
const inventoryTimeout = 15 * time.Second

// Destroy removes all that tidepool made, and nothing else. It drains nothing,
// and succeeds when nothing exists.
func (r Run) Destroy(ctx context.Context) (Preview, error) { return r.locked(ctx, (*session).destroy) }

func (s *session) destroy(ctx context.Context) error {
	if err := s.read(ctx, plan.ReadForTeardown); err != nil {
		return err
	}
	if s.unreachable != nil {
		return s.unreachable
	}
	p := plan.Teardown(s.snapshot)
	deleted := func(name string) bool {
		return slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Resource == name })
	}
	s.preview.Billing = s.billing(func(r plan.Reading) bool { return r.Exists && r.Ownership != plan.Owned })
	if deleted(provider.ClusterResource) && !s.snapshot.Find(provider.ClusterResource).Dormant && !p.Findings.HasErrors() {
		p.Findings = append(p.Findings, s.inventory(ctx)...)
	}
	if err := s.show(p); err != nil || len(p.Changes) == 0 {
		return err
	}
	if err := s.Confirm(s.preview); err != nil {
		return err
	}
	s.confirmed = true
	if err := s.execute(ctx, p.Changes); err != nil {
		return err
	}
	return s.settle(ctx, "check that nothing is left", plan.ReadForTeardown, leftOver)
}

func leftOver(snapshot plan.Snapshot) finding.List {
	var found finding.List
	for _, c := range plan.Teardown(snapshot).Changes {
		found = append(found, finding.NotConverged.Errorf("%s still exists after its deletion", c.Resource).Fixf("run destroy again: it resumes"))
	}
	return found
}

// inventory lists what workloads have made outside the cluster.
func (s *session) inventory(ctx context.Context) finding.List {
	ctx, cancel := context.WithTimeout(ctx, inventoryTimeout)
	defer cancel()
	unknown := func(err error) finding.List {
		return finding.List{finding.DestroyAffects.Warnf("the cluster's load balancers and volumes cannot be listed\n%v", err).
			Fixf("look in the provider's console afterwards for any that were left")}
	}
	client, err := provider.Reach(ctx, s.Provider.Connect)
	if err != nil {
		return unknown(err)
	}
	services, servicesErr := client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	volumes, volumesErr := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err := errors.Join(servicesErr, volumesErr); err != nil {
		return unknown(err)
	}
	var balancers, disks []string
	for _, service := range services.Items {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			balancers = append(balancers, "Service "+service.Namespace+"/"+service.Name)
		}
	}
	for _, volume := range volumes.Items {
		line := fmt.Sprintf("PersistentVolume %s (%s)", volume.Name, volume.Spec.Capacity.Storage())
		if claim := volume.Spec.ClaimRef; claim != nil {
			line += ", claimed by " + claim.Namespace + "/" + claim.Name
		}
		disks = append(disks, line)
	}
	var found finding.List
	if len(balancers) > 0 {
		found = append(found, finding.DestroyAffects.Warnf("these load balancers stop serving\n%s", strings.Join(balancers, "\n")).
			Fixf("move their traffic elsewhere first"))
	}
	if len(disks) > 0 {
		found = append(found, finding.DestroyAffects.Warnf("these volumes lose their cluster, and their disks may stay and cost money\n%s", strings.Join(disks, "\n")).
			Fixf("save the data that you need, and delete the claims first if the disks should go too"))
	}
	return found
}
