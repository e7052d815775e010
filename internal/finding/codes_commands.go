package finding

// What stops a command before or beside its work.
var (
	WrongUsage          = define("wrong-usage", "The command line has an unknown command, flag or value, or lacks a required flag.")
	ConfirmationNeeded  = define("confirmation-needed", "A command that changes a cluster has no terminal to ask on, and no --yes.")
	NotConfirmed        = define("not-confirmed", "The question before a change was not answered with yes.")
	FileUnreadable      = define("file-unreadable", "A file that the command line names cannot be opened or read.")
	ProviderUnavailable = define("provider-unavailable", "This build of tidepool does not have the spec's provider.")
	ClusterAbsent       = define("cluster-absent", "The command needs a cluster that does not exist.")
	CommandInterrupted  = define("command-interrupted", "A signal stopped the command before it finished.")
)
