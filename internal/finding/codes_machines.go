package finding

// Why a machine does not become a Ready node.
var (
	NoCapacity         = define("no-capacity", "The provider has no machines of this kind to give in this zone.")
	QuotaExceeded      = define("quota-exceeded", "A quota or service limit of the account stops new machines.")
	LaunchFailed       = define("launch-failed", "The provider could not start a machine, for a reason other than capacity or quota.")
	NodesNotRegistered = define("nodes-not-registered", "Machines run, but have not joined the cluster as nodes.")
	NodesNotReady      = define("nodes-not-ready", "Nodes have joined the cluster, but are not Ready.")
)
