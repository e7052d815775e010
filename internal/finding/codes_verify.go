package finding

// KubeconfigUnusable is the code of access to a cluster that cannot be loaded.
var KubeconfigUnusable = define("kubeconfig-unusable", "No kubeconfig was found, or it lacks a usable context.")

// Why verify proves nothing about a pool.
var (
	AutoscalerSilent = define("autoscaler-silent", "No autoscaler shows a sign of life, or answers a pending probe.")
	NothingVerified  = define("nothing-verified", "Every pool was skipped, or none was found, so autoscaling is not proven.")
	PoolNotFound     = define("pool-not-found", "A pool that was named for verify is in neither the spec nor the cluster.")
	ProbeRefused     = define("probe-refused", "The cluster did not accept a probe, or removed it before it had a node.")
	ProbeLeftBehind  = define("probe-left-behind", "A probe could not be deleted; it expires by itself.")
	PoolDidNotGrow   = define("pool-did-not-grow", "A pending probe got no new node.")
	PoolDidNotShrink = define("pool-did-not-shrink", "A pool stayed larger after its probe was deleted.")
)
