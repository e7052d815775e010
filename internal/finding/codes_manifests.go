package finding

// What reading manifests, and simulating them, can find.
var (
	InvalidManifest      = define("invalid-manifest", "A Kubernetes object lacks a part that it needs, or has a value of the wrong type or form.")
	UnknownManifestField = define("unknown-manifest-field", "A Kubernetes object has a key that its kind does not know; the key is ignored.")
	NoManifests          = define("no-manifests", "The input holds no Kubernetes object of a kind that is read.")
	ObjectRepeated       = define("object-repeated", "The input holds one object twice, and the later one counts.")
	NotSimulated         = define("not-simulated", "A workload is left out of the simulation.")
	PoolSizeUnknown      = define("pool-size-unknown", "Neither the spec nor a node in the input gives the size of a pool's nodes.")
)
