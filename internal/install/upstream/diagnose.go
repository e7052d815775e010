package upstream

import (
	"regexp"
	"strings"

	"github.com/tidepool/tidepool/internal/finding"
)

// symptom is a kind of log line that says why the autoscaler does not work.
type symptom struct {
	line          *regexp.Regexp
	code          finding.Code
	headline, fix string
}

// symptoms are tried in order, so a cause stands before the failure that wraps it.
var symptoms = []symptom{
	{regexp.MustCompile(`[Ff]ailed to (list|watch) .*the server could not find the requested resource`), finding.VersionSkew,
		"the autoscaler watches a resource that this cluster does not serve", "run the release of the cluster's own minor; without autoscaler.image, tidepool picks it"},
	{regexp.MustCompile(`is forbidden: User .* cannot `), finding.AutoscalerForbidden,
		"Kubernetes denies the autoscaler a permission", "run `tidepool apply` to restore its roles; a feature turned on in autoscaler.extraArgs may need a role of your own"},
	{regexp.MustCompile(`unknown (shorthand )?flag: |flag provided but not defined`), finding.UnknownFlag,
		"the autoscaler was given a flag that it lacks", "remove it from autoscaler.extraArgs, or run the release of the cluster's own minor"},
	{regexp.MustCompile(`invalid argument .* for .* flag|Failed to parse flags|[Ee]xpander \S+ not supported`), finding.InvalidValue,
		"the autoscaler refuses the value of a flag", "correct it in autoscaler.extraArgs"},
	{regexp.MustCompile(`wrong nodes configuration|failed to set (min|max) size|invalid node group spec`), finding.InvalidValue,
		"the autoscaler cannot read a pool's --nodes flag", "check each pool's id, min and max"},
	{regexp.MustCompile(`Unknown cloud provider`), finding.AutoscalerUnhealthy,
		"this build of the autoscaler lacks the cloud's provider", "use a build that has it, from a release that supports this cloud"},
	{regexp.MustCompile(`AccessDenied|UnauthorizedOperation|NoCredentialProviders|WebIdentityErr|failed to refresh cached credentials|AuthorizationFailed|AADSTS\d+|NotAuthorizedOrNotFound|NotAuthenticated`), finding.AutoscalerForbidden,
		"the cloud does not accept the autoscaler's identity", "check that its role or client (autoscaler.identity) trusts its ServiceAccount, and may read and resize the pools"},
	{regexp.MustCompile(`Failed to create \w+ Manager|Failed to regenerate \w+ cache`), finding.AutoscalerUnhealthy,
		"the autoscaler cannot read the cloud's node groups", "check its identity, the region and each pool's id, and that its node can reach the cloud's API"},
	{regexp.MustCompile(`Failed to get nodes from apiserver|lost master`), finding.AutoscalerUnhealthy,
		"the autoscaler lost the Kubernetes API, or its lease", "check that its node can reach the API, and that no second autoscaler runs"},
	{regexp.MustCompile(`Failed to (write|retrieve) status configmap`), finding.AutoscalerUnhealthy,
		"the autoscaler cannot publish its status", "run `tidepool apply` to restore its Role, and check the namespace's quotas and admission policies"},
	{regexp.MustCompile(`Cluster is not ready for autoscaling`), finding.NodesNotReady,
		"the autoscaler has stopped, because too many nodes are not Ready", "mend or remove those nodes; `tidepool status` lists them"},
	{regexp.MustCompile(`Scale-up timed out for node group`), finding.NodesNotRegistered,
		"a new machine did not become a node in time", "see why with `tidepool status`, or raise autoscaler.registrationTimeout"},
	{regexp.MustCompile(`Disabling scale-up for node group`), finding.LaunchFailed,
		"the autoscaler is backing off from a pool that failed to grow", "check the account's quotas and the zone's capacity"},
}

// longestEvidence keeps a line that holds a whole response readable.
const longestEvidence = 500

// Diagnose returns an error finding for each known kind of failure in the
// autoscaler's log, with the first line that shows it.
func Diagnose(log string) finding.List {
	var findings finding.List
	seen := map[int]bool{}
	for line := range strings.Lines(log) {
		for i, s := range symptoms {
			if !s.line.MatchString(line) {
				continue
			}
			if !seen[i] {
				findings = append(findings, s.code.Errorf("%s\n%s", s.headline, evidence(line)).Fixf("%s", s.fix))
			}
			seen[i] = true
			break
		}
	}
	return findings
}

func evidence(line string) string {
	runes := []rune(finding.Clean(strings.TrimSpace(line)))
	if len(runes) > longestEvidence {
		return string(runes[:longestEvidence]) + "…"
	}
	return string(runes)
}
