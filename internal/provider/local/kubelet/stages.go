package kubelet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kwok "sigs.k8s.io/kwok/pkg/apis/internalversion"
)

// Each patch names the resource version that it was made for, so a late one
// fails and cannot revive a finished pod or touch its namesake.
const patchHead = `
{{ $now := Now | Quote }}
metadata:
  resourceVersion: {{ .metadata.resourceVersion | Quote }}
status:
`

const runPatch = patchHead + `
  phase: Running
  startTime: {{ with .status.startTime }}{{ . | Quote }}{{ else }}{{ $now }}{{ end }}
  {{ if not .status.podIP }}
  {{ $address := NextAddress | Quote }}
  podIP: {{ $address }}
  podIPs: [{ip: {{ $address }}}]
  {{ end }}
  conditions:
  - {type: Initialized, status: "True", lastTransitionTime: {{ $now }}}
  - {type: ContainersReady, status: "True", lastTransitionTime: {{ $now }}}
  - {type: Ready, status: "True", reason: null, message: null, lastTransitionTime: {{ $now }}}
  containerStatuses:
  {{ range .spec.containers }}
  - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: true, started: true, state: {running: {startedAt: {{ $now }}}}}
  {{ end }}
  initContainerStatuses:
  {{ range .spec.initContainers }}
  - name: {{ .name | Quote }}
    image: {{ .image | Quote }}
    ready: true
    {{ if eq (or .restartPolicy "") "Always" }}
    started: true
    state: {running: {startedAt: {{ $now }}}}
    {{ else }}
    state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }}}}
    {{ end }}
  {{ end }}
`

const expirePatch = patchHead + `
  phase: Failed
  reason: DeadlineExceeded
  message: the pod ran for longer than its activeDeadlineSeconds
  conditions:
  - {type: ContainersReady, status: "False", reason: PodFailed, lastTransitionTime: {{ $now }}}
  - {type: Ready, status: "False", reason: PodFailed, lastTransitionTime: {{ $now }}}
  containerStatuses:
  {{ range .spec.containers }}
  - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: false, state: {terminated: {exitCode: 143, reason: Error, finishedAt: {{ $now }}}}}
  {{ end }}
`

// podStages is a pod's life here: it runs until it is deleted or its deadline
// passes. No pod completes by itself, a Job's included.
func podStages() []*kwok.Stage {
	const (
		active = `.metadata.deletionTimestamp == null and (.status.phase == "Pending" or .status.phase == "Running")`
		ready  = `any((.status.conditions // [])[]; .type == "Ready" and .status == "True")`
	)
	run := stage("run", active+` and (`+ready+` | not)`, patch(runPatch))

	expire := stage("expire", active+` and `+ready+` and .spec.activeDeadlineSeconds != null and .status.startTime != null`, patch(expirePatch))
	expire.Spec.Delay = &kwok.StageDelay{DurationFrom: &kwok.ExpressionFrom{JQ: &kwok.ExpressionJQ{
		Expression: `(.status.startTime | fromdateiso8601) + .spec.activeDeadlineSeconds | todateiso8601`,
	}}}

	// With no grace period left, only finalizers hold the pod, and they are not ours.
	remove := stage("remove", `(.metadata.deletionGracePeriodSeconds // 0) > 0`, kwok.StageStep{Delete: true})
	return []*kwok.Stage{run, expire, remove}
}

func stage(name, when string, step kwok.StageStep) *kwok.Stage {
	return &kwok.Stage{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: kwok.StageSpec{
			ResourceRef: kwok.StageResourceRef{APIGroup: "v1", Kind: "Pod"},
			Selector: &kwok.StageSelector{MatchExpressions: []kwok.MatchExpression{{
				JQ: &kwok.SelectorJQ{Key: `if ` + when + ` then "yes" else "no" end`, Operator: kwok.SelectorOpIn, Values: []string{"yes"}},
			}}},
			Steps: []kwok.StageStep{step},
		},
	}
}

func patch(template string) kwok.StageStep {
	return kwok.StageStep{Patch: &kwok.StagePatch{Subresource: "status", Template: template}}
}
