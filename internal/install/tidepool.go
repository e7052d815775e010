package install

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidepool/tidepool/internal/kube"
	"github.com/tidepool/tidepool/internal/report"
	"github.com/tidepool/tidepool/internal/spec"
)

// Name is the name of the tidepool engine's objects, its Lease among them.
const Name = "tidepool-autoscaler"

// The objects by which other autoscalers show that they are active.
const (
	UpstreamLease  = "cluster-autoscaler"
	UpstreamStatus = "cluster-autoscaler-status"
	KarpenterLease = "karpenter-leader-election"
)

// ServiceAccount returns the identity that the spec's autoscaler runs under.
func ServiceAccount(c *spec.Cluster) (namespace, name string) {
	return c.AutoscalerNamespace(), Name
}

// tidepoolObjects returns what tidepool's own engine needs in the cluster.
func tidepoolObjects(c *spec.Cluster) ([]kube.Object, error) {
	text, err := spec.Marshal(c)
	if err != nil {
		return nil, err
	}
	namespace, name := ServiceAccount(c)
	clusterWide := []rbacv1.PolicyRule{
		allow("", []string{"pods", "namespaces", "persistentvolumeclaims", "persistentvolumes"}, "list", "watch"),
		allow("", []string{"nodes"}, "get", "list", "watch", "patch"),
		allow("", []string{"pods/eviction", "events"}, "create"),
		allow("apps", []string{"daemonsets"}, "list", "watch"),
		allow("policy", []string{"poddisruptionbudgets"}, "list", "watch"),
		allow("storage.k8s.io", []string{"csinodes", "storageclasses"}, "list", "watch"),
		only(allow("coordination.k8s.io", []string{"leases"}, "list"), Name, UpstreamLease, KarpenterLease),
		only(allow("", []string{"configmaps"}, "list"), UpstreamStatus),
	}
	namespaced := []rbacv1.PolicyRule{
		allow("", []string{"configmaps"}, "create"),
		only(allow("", []string{"configmaps"}, "list", "watch"), Name),
		only(allow("", []string{"configmaps"}, "get", "update"), report.Name),
		allow("coordination.k8s.io", []string{"leases"}, "create"),
		only(allow("coordination.k8s.io", []string{"leases"}, "get", "update"), Name),
	}
	settings := &corev1.ConfigMap{ObjectMeta: objectMeta(namespace, Name), Data: map[string]string{SettingsKey: string(text)}}
	return append(identity(namespace, name, clusterWide, namespaced), settings), nil
}

// identity returns a ServiceAccount with its roles and their bindings.
func identity(namespace, name string, clusterWide, namespaced []rbacv1.PolicyRule) []kube.Object {
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}}
	role := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
	}
	return []kube.Object{
		&corev1.ServiceAccount{ObjectMeta: objectMeta(namespace, name)},
		&rbacv1.ClusterRole{ObjectMeta: objectMeta("", name), Rules: clusterWide},
		&rbacv1.ClusterRoleBinding{ObjectMeta: objectMeta("", name), RoleRef: role("ClusterRole"), Subjects: subjects},
		&rbacv1.Role{ObjectMeta: objectMeta(namespace, name), Rules: namespaced},
		&rbacv1.RoleBinding{ObjectMeta: objectMeta(namespace, name), RoleRef: role("Role"), Subjects: subjects},
	}
}

// ownerLabel marks every object that tidepool installs.
const ownerLabel = "tidepool.dev/component"

func objectMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{
		ownerLabel: ResourceName, "app.kubernetes.io/managed-by": "tidepool",
	}}
}

func allow(group string, resources []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs}
}

func only(rule rbacv1.PolicyRule, names ...string) rbacv1.PolicyRule {
	rule.ResourceNames = names
	return rule
}
