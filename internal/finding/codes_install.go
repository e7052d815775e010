package finding

// What can be wrong with an installed autoscaler.
var (
	AutoscalerUnhealthy = define("autoscaler-unhealthy", "The autoscaler is installed, but does not report every pool as healthy.")
)
