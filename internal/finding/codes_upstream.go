package finding

// Faults of the upstream Cluster Autoscaler's release, flags and permissions.
var (
	VersionSkew         = define("version-skew", "The Cluster Autoscaler is not of the cluster's minor, or its image does not show that it is.")
	ReleaseUnknown      = define("release-unknown", "The Kubernetes minor is older or newer than the Cluster Autoscaler releases that tidepool knows.")
	UnknownFlag         = define("unknown-flag", "The Cluster Autoscaler of the cluster's minor does not have a flag.")
	ReservedFlag        = define("reserved-flag", "autoscaler.extraArgs sets a flag that the install depends on.")
	AutoscalerForbidden = define("autoscaler-forbidden", "The autoscaler's log shows that Kubernetes or the cloud denies it a permission.")
)
