package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Evictor evicts pods through the version of the Eviction API that is served.
type Evictor struct {
	client *Client
	beta   bool
}

// Evictor asks the server which Eviction API it has: policy/v1 from 1.22.
func (c *Client) Evictor(ctx context.Context) (*Evictor, error) {
	version, err := c.Version(ctx)
	if err != nil {
		return nil, err
	}
	return &Evictor{client: c, beta: version.Minor() < 22}, nil
}

// Evict asks once for this very pod to go; one that is gone already counts as
// evicted. When a disruption budget refuses, the error is TooManyRequests.
func (e *Evictor) Evict(ctx context.Context, pod *corev1.Pod) error {
	meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	// The server's Retry-After would otherwise hide a refusal for minutes.
	request := e.client.CoreV1().RESTClient().Post().MaxRetries(0).
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	if e.beta {
		request.Body(&policyv1beta1.Eviction{ObjectMeta: meta, DeleteOptions: options})
	} else {
		request.Body(&policyv1.Eviction{ObjectMeta: meta, DeleteOptions: options})
	}
	err := request.Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
