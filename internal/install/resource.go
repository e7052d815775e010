// Package install owns the autoscaler's objects in a cluster: their typed
// manifests, applying them, and waiting until the autoscaler really works.
package install

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/tidepool/tidepool/internal/kube"
	"github.com/tidepool/tidepool/internal/plan"
	"github.com/tidepool/tidepool/internal/progress"
	"github.com/tidepool/tidepool/internal/spec"
)

// ResourceName is the autoscaler's name in a plan.
const ResourceName = "autoscaler"

// Options describes an install.
type Options struct {
	Spec    *spec.Cluster
	Connect func(context.Context) (*rest.Config, error)
	Needs   []string
}

// Resource returns the autoscaler's objects as one resource of a plan.
func Resource(o Options) plan.Resource { return resource{o} }

type resource struct{ Options }

func (r resource) Describe() plan.Description {
	return plan.Description{
		Name: ResourceName, Needs: r.Needs, Stage: plan.AfterNodes, Contained: true,
		Initial: diffSettings(&spec.Cluster{}, r.Spec),
	}
}

func (r resource) Read(ctx context.Context) (plan.State, error) {
	client, live, manifests, err := r.prepare(ctx)
	if err != nil {
		return plan.State{}, err
	}
	var state plan.State
	var stale []string
	for _, manifest := range manifests {
		have, err := client.Live(ctx, manifest)
		if err != nil {
			return plan.State{}, err
		}
		state.Exists = state.Exists || have != nil
		if have == nil || !kube.Holds(have, manifest) {
			stale = append(stale, kube.Describe(manifest))
		}
	}
	if state.Fields = diffSettings(live, r.Spec); len(state.Fields) == 0 && len(stale) > 0 {
		state.Unfinished = "missing or different: " + strings.Join(stale, ", ")
	}
	return state, nil
}

func (r resource) Apply(ctx context.Context, _ plan.Change, _ progress.Step) error {
	client, _, manifests, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	if err := ensureNamespace(ctx, client, r.Spec.AutoscalerNamespace()); err != nil {
		return err
	}
	for _, dryRun := range []bool{true, false} {
		for _, manifest := range manifests {
			if err := client.Apply(ctx, manifest, dryRun); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare returns the live settings, and the manifests for the spec laid over them.
func (r resource) prepare(ctx context.Context) (*kube.Client, *spec.Cluster, []*unstructured.Unstructured, error) {
	config, err := r.Connect(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	client, err := kube.New(config)
	if err != nil {
		return nil, nil, nil, err
	}
	text, err := settingsText(ctx, client, r.Spec.AutoscalerNamespace())
	if err != nil {
		return nil, nil, nil, err
	}
	live, err := ParseSettings(text)
	if err != nil {
		// Absent or spoilt settings are written anew from the spec.
		live = &spec.Cluster{}
	}
	objects, err := tidepoolObjects(settingsOf(spec.Overlay(live, r.Spec)))
	if err != nil {
		return nil, nil, nil, err
	}
	manifests := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		if manifests[i], err = kube.Manifest(object); err != nil {
			return nil, nil, nil, err
		}
	}
	return client, live, manifests, nil
}

func settingsText(ctx context.Context, client *kube.Client, namespace string) (string, error) {
	stored, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("read the autoscaler's settings: %w", err)
	}
	return stored.Data[SettingsKey], nil
}

// ensureNamespace makes a missing namespace. Others may come to use it, so it
// is neither labelled as ours nor ever deleted.
func ensureNamespace(ctx context.Context, client *kube.Client, name string) error {
	namespaces := client.CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("make namespace %s: %w", name, err)
	}
	return nil
}
