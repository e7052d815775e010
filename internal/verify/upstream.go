package verify

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tidepool/tidepool/internal/kube"
)

const (
	upstreamStatusName = "cluster-autoscaler-status"
	upstreamLeaseName  = "cluster-autoscaler"
	// upstreamFreshFor allows for a slow loop; the status is rewritten in each.
	upstreamFreshFor = 3 * time.Minute
)

// upstreamStatus is the Cluster Autoscaler's status ConfigMap.
type upstreamStatus struct {
	time   time.Time
	groups []upstreamGroup
}

type upstreamGroup struct {
	name             string
	min, max, target int
	// backoff says why the group is not being grown, or is empty.
	backoff string
}

var (
	statusTime  = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)? [-+]\d{4}`)
	groupName   = regexp.MustCompile(`(?m)^\s*Name:\s+`)
	groupSizes  = regexp.MustCompile(`cloudProviderTarget=(\d+) \(minSize=(\d+), maxSize=(\d+)\)`)
	groupWaits  = regexp.MustCompile(`ScaleUp:\s+Backoff`)
	aksScaleSet = regexp.MustCompile(`^aks-([a-z0-9]+)-\d+-vmss$`)
	eksGroup    = regexp.MustCompile(`^eks-(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

const backingOff = "the Cluster Autoscaler is backing off after a failed scale-up"

// parseUpstreamStatus reads the YAML of 1.30 and later, and the text before it.
// What it cannot read, it leaves out.
func parseUpstreamStatus(text string) *upstreamStatus {
	status := &upstreamStatus{}
	status.time, _ = time.Parse("2006-01-02 15:04:05 -0700", statusTime.FindString(text))
	var document struct {
		NodeGroups []struct {
			Name    string
			Health  struct{ CloudProviderTarget, MinSize, MaxSize int }
			ScaleUp struct {
				Status      string
				BackoffInfo struct{ ErrorCode, ErrorMessage string }
			}
		}
	}
	if yaml.Unmarshal([]byte(text), &document) == nil {
		for _, g := range document.NodeGroups {
			group := upstreamGroup{name: g.Name, min: g.Health.MinSize, max: g.Health.MaxSize, target: g.Health.CloudProviderTarget}
			if info := g.ScaleUp.BackoffInfo; g.ScaleUp.Status == "Backoff" {
				group.backoff = strings.TrimRight(backingOff+": "+info.ErrorCode+" "+info.ErrorMessage, ": ")
			}
			status.groups = append(status.groups, group)
		}
	}
	if len(status.groups) > 0 {
		return status
	}
	for _, block := range groupName.Split(text, -1)[1:] {
		sizes := groupSizes.FindStringSubmatch(block)
		if sizes == nil {
			continue
		}
		group := upstreamGroup{name: strings.Fields(block)[0]}
		group.target, _ = strconv.Atoi(sizes[1])
		group.min, _ = strconv.Atoi(sizes[2])
		group.max, _ = strconv.Atoi(sizes[3])
		if groupWaits.MatchString(block) {
			group.backoff = backingOff
		}
		status.groups = append(status.groups, group)
	}
	return status
}

// poolLabel returns the label that a managed group's nodes carry, where the group's name reveals it.
func (g upstreamGroup) poolLabel() (key, value string) {
	if match := aksScaleSet.FindStringSubmatch(g.name); match != nil {
		return "kubernetes.azure.com/agentpool", match[1]
	}
	if match := eksGroup.FindStringSubmatch(g.name); match != nil {
		return "eks.amazonaws.com/nodegroup", match[1]
	}
	return "", ""
}

// shortName drops the URL in front of a GKE instance group.
func (g upstreamGroup) shortName() string { return g.name[strings.LastIndex(g.name, "/")+1:] }

// holds reports whether the node is known to be of this group. The status lists
// no nodes, so this goes by each cloud's way of naming things.
func (g upstreamGroup) holds(node *corev1.Node) bool {
	if key, value := g.poolLabel(); key != "" && node.Labels[key] == value {
		return true
	}
	if stem, gke := strings.CutSuffix(g.shortName(), "-grp"); gke && strings.HasPrefix(node.Name, stem+"-") {
		return true
	}
	return g.name == kube.PoolOf(node) || g.name == node.Annotations["oci.oraclecloud.com/node-pool-id"] ||
		strings.Contains(node.Spec.ProviderID, "/"+g.name+"/")
}
