package install

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidepool/tidepool/internal/install/upstream"
	"github.com/tidepool/tidepool/internal/kube"
	"github.com/tidepool/tidepool/internal/plan"
	"github.com/tidepool/tidepool/internal/spec"
)

// SettingsKey holds the settings in the ConfigMap that is named Name. They are
// a spec, cut down to what an autoscaler needs, and so share its version.
const SettingsKey = "cluster.yaml"

// ParseSettings reads the text under SettingsKey.
func ParseSettings(text string) (*spec.Cluster, error) {
	document, faults, err := spec.Read(SettingsKey, strings.NewReader(text))
	if err == nil {
		err = faults.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("the settings in ConfigMap %s: %s", Name, err.Error())
	}
	return document.Cluster, nil
}

// Digest identifies a text of settings in the autoscaler's report.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// installedSettings returns the settings of the last apply. Absent or spoilt
// ones state nothing, and are written anew from the spec.
func installedSettings(ctx context.Context, client *kube.Client, c *spec.Cluster) (*spec.Cluster, error) {
	stored, err := client.CoreV1().ConfigMaps(c.AutoscalerNamespace()).Get(ctx, Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read the autoscaler's settings: %w", err)
	}
	if installed, _ := ParseSettings(stored.Data[SettingsKey]); installed != nil {
		return installed, nil
	}
	return &spec.Cluster{}, nil
}

// LiveSettings returns the spec with the settings that it omits taken from what is installed.
func LiveSettings(ctx context.Context, client *kube.Client, c *spec.Cluster) (*spec.Cluster, error) {
	installed, err := installedSettings(ctx, client, c)
	if err != nil {
		return nil, err
	}
	return over(installed, c), nil
}

// over lays a spec over the installed settings. The engine and the provider's
// section are always the spec's, since the rest of a plan follows from them.
func over(installed, stated *spec.Cluster) *spec.Cluster {
	kept := spec.Cluster{Pools: installed.Pools, Autoscaler: installed.Autoscaler}
	if kept.Autoscaler.Engine = ""; installed.Engine() != stated.Engine() {
		kept.Autoscaler.Image, kept.Autoscaler.ExtraArgs, kept.Autoscaler.Resources = "", nil, spec.Size{}
	}
	return spec.Overlay(&kept, stated)
}

// following moves an image that the spec no longer states to a new minor. Its repository stays.
func following(image string, version spec.Version) string {
	release, err := upstream.For(version)
	if image == "" || err != nil || !release.CheckImage(image).HasErrors() {
		return image
	}
	tagged, _, _ := strings.Cut(image, "@")
	return tagged[:strings.LastIndex(tagged, ":")+1] + release.Tag
}

// settingsOf keeps what reaches the provider and what steers scaling, so that
// other edits of the spec leave the autoscaler alone.
func settingsOf(c *spec.Cluster) *spec.Cluster {
	kept := &spec.Cluster{
		APIVersion: spec.APIVersion, Kind: spec.Kind, Name: c.Name, Provider: c.Provider, Region: c.Region,
		Manage: c.Manage, Autoscaler: c.Autoscaler, EKS: c.EKS, GKE: c.GKE, AKS: c.AKS, OKE: c.OKE,
	}
	for _, p := range c.Pools {
		kept.Pools = append(kept.Pools, spec.Pool{
			Name: p.Name, ID: p.ID, Machine: p.Machine, CPU: p.CPU, Memory: p.Memory, Min: p.Min, Max: p.Max,
			Price: p.Price, Priority: p.Priority, AutoRepair: p.AutoRepair, Upgrade: p.Upgrade,
		})
	}
	return kept
}

// diffSettings lists the stated settings that differ from the live ones.
func diffSettings(live, stated *spec.Cluster) plan.Diff {
	var d plan.Diff
	compare := func(path string, live, stated plan.Value) { d.Compare(path, live, stated, plan.InPlace) }
	have, want := live.Autoscaler, stated.Autoscaler
	compare("engine", plan.Text(have.Engine), plan.Text(want.Engine))
	compare("scaleDownAfter", plan.Duration(have.ScaleDownAfter), plan.Duration(want.ScaleDownAfter))
	compare("scaleDownBelow", plan.Scalar(have.ScaleDownBelow), plan.Scalar(want.ScaleDownBelow))
	compare("registrationTimeout", plan.Duration(have.RegistrationTimeout), plan.Duration(want.RegistrationTimeout))
	compare("limits.cpu", plan.Quantity(have.Limits.CPU), plan.Quantity(want.Limits.CPU))
	compare("limits.memory", plan.Quantity(have.Limits.Memory), plan.Quantity(want.Limits.Memory))
	compare("pool", plan.Text(have.Pool), plan.Text(want.Pool))
	compare("namespace", plan.Text(have.Namespace), plan.Text(want.Namespace))
	compare("image", plan.Text(have.Image), plan.Text(want.Image))
	compare("resources.cpu", plan.Quantity(have.Resources.CPU), plan.Quantity(want.Resources.CPU))
	compare("resources.memory", plan.Quantity(have.Resources.Memory), plan.Quantity(want.Resources.Memory))
	compare("extraArgs", plan.Map(have.ExtraArgs), plan.Map(want.ExtraArgs))
	compare("identity", plan.Text(have.Identity), plan.Text(want.Identity))
	compare("pools", plan.Set(poolNames(live)), plan.Set(poolNames(stated)))
	for _, want := range stated.Pools {
		have := live.Pool(want.Name)
		if have == nil {
			continue
		}
		path := "pools." + want.Name + "."
		compare(path+"min", plan.Scalar(have.Min), plan.Scalar(want.Min))
		compare(path+"max", plan.Scalar(have.Max), plan.Scalar(want.Max))
		compare(path+"price", plan.Scalar(have.Price), plan.Scalar(want.Price))
		compare(path+"priority", plan.Scalar(have.Priority), plan.Scalar(want.Priority))
		compare(path+"autoRepair", plan.Scalar(have.AutoRepair), plan.Scalar(want.AutoRepair))
	}
	return d
}

func poolNames(c *spec.Cluster) []string {
	var names []string
	for _, p := range c.Pools {
		names = append(names, p.Name)
	}
	return names
}
