package finding

// What can be wrong between a spec and a cloud account.
var (
	CredentialsMissing = define("credentials-missing", "The cloud's SDK found no usable credentials.")
	PermissionDenied   = define("permission-denied", "The cloud refused a call; the message names the permission.")
	WrongAccount       = define("wrong-account", "The credentials are for another account than the spec names.")
	NotInCatalogue     = define("not-in-catalogue", "The cloud does not offer this version, machine, image or zone here.")
	NetworkUnfit       = define("network-unfit", "The network lacks a route, an open port or the addresses that nodes need.")
	WideIdentity       = define("wide-identity", "An identity reaches further than the autoscaler needs.")
	DeletionBlocked    = define("deletion-blocked", "Something that tidepool did not make keeps a resource from being deleted.")
	NotCarried         = define("not-carried", "An imported cluster has a setting that the spec does not hold.")
)
