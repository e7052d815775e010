package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kind is a kind that is read. Every version of it is read into today's type,
// since the fields that bear on scaling have kept their names.
type kind struct {
	groups     []string
	namespaced bool
	empty      func() metav1.Object
}

func kindOf[T any, P interface {
	*T
	metav1.Object
}](namespaced bool, groups ...string) kind {
	return kind{groups, namespaced, func() metav1.Object { return P(new(T)) }}
}

var kinds = map[string]kind{
	"Pod":                   kindOf[corev1.Pod](true, ""),
	"ReplicationController": kindOf[corev1.ReplicationController](true, ""),
	"PersistentVolumeClaim": kindOf[corev1.PersistentVolumeClaim](true, ""),
	"LimitRange":            kindOf[corev1.LimitRange](true, ""),
	"Node":                  kindOf[corev1.Node](false, ""),
	"Namespace":             kindOf[corev1.Namespace](false, ""),
	"PersistentVolume":      kindOf[corev1.PersistentVolume](false, ""),
	"Deployment":            kindOf[appsv1.Deployment](true, "apps", "extensions"),
	"ReplicaSet":            kindOf[appsv1.ReplicaSet](true, "apps", "extensions"),
	"DaemonSet":             kindOf[appsv1.DaemonSet](true, "apps", "extensions"),
	"StatefulSet":           kindOf[appsv1.StatefulSet](true, "apps"),
	"Job":                   kindOf[batchv1.Job](true, "batch", "extensions"),
	"CronJob":               kindOf[batchv1.CronJob](true, "batch"),
	"PodDisruptionBudget":   kindOf[policyv1.PodDisruptionBudget](true, "policy"),
	"PriorityClass":         kindOf[schedulingv1.PriorityClass](false, "scheduling.k8s.io"),
	"RuntimeClass":          kindOf[nodev1.RuntimeClass](false, "node.k8s.io"),
	"StorageClass":          kindOf[storagev1.StorageClass](false, "storage.k8s.io"),
	"CSINode":               kindOf[storagev1.CSINode](false, "storage.k8s.io"),
}

// modernize keeps the meaning of an old version where today's type reads it otherwise.
func modernize(object metav1.Object) {
	budget, ok := object.(*policyv1.PodDisruptionBudget)
	// In v1beta1 an empty selector matches no pod, and in v1 all.
	if ok && budget.APIVersion == "policy/v1beta1" && budget.Spec.Selector.Size() == 0 {
		budget.Spec.Selector = nil
	}
}
