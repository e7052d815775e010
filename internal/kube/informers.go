package kube

// IsWatchListSemanticsUnSupported makes informers that are built on a Client
// list, then watch. Kubernetes 1.17 ignores a request for a streamed list, and
// the informer would wait for ever.
func (c *Client) IsWatchListSemanticsUnSupported() bool { return true }
