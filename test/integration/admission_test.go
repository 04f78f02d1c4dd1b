//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/test/sim"
)

const denyLabelled = `package topokeeper.rules.no_bad

deny contains "remove the label bad" if input.pod.labels.bad
`

func badPod(name string) sim.Pod {
	pod := sim.Shared(name)
	pod.Labels = map[string]string{"bad": "true"}
	return pod
}

func (r *rig) awaitDenial(name string) {
	r.t.Helper()
	eventually(r.t, "a denial", func() error {
		pod := badPod(name)
		err := r.Runtime.Create(r.ctx, r.Runtime.Request(pod, pod.Containers[0]))
		if err == nil || !strings.Contains(err.Error(), "[no-bad] remove the label bad") {
			return fmt.Errorf("creation gave %v", err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
}

type verdict struct {
	Input  policies.Input
	Result policies.Result
}

// verdicts returns the logged decisions on a pod at one point, oldest first.
func (r *rig) verdicts(pod string, at policies.Point) []verdict {
	r.t.Helper()
	var all []verdict
	for line := range strings.Lines(r.cli("decisions", "--pod", pod, "-o", "json")) {
		if strings.Contains(line, sim.Secret) {
			r.t.Errorf("a secret was logged: %s", line)
		}
		var v verdict
		if json.Unmarshal([]byte(line), &v) == nil && v.Input.At == at {
			all = append(all, v)
		}
	}
	return all
}

func (r *rig) awaitVerdicts(pod string, at policies.Point, count int) (all []verdict) {
	r.t.Helper()
	eventually(r.t, "decisions on "+pod, func() error {
		if all = r.verdicts(pod, at); len(all) != count {
			return fmt.Errorf("%d decisions, want %d: %+v", len(all), count, all)
		}
		return nil
	})
	return all
}

func TestRulesSeeTheContainersPlacement(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	pod := r.Pinned("train", 2, 3)
	pod.Containers[0].GPUs = []string{sim.GPUName(1, 0)}
	pod = r.admit(pod)
	r.awaitAvailable(sim.GPU, 2, 1)
	r.awaitCounted("train")
	r.awaitStatus("the pod is admitted", func(s *query.Status) error { return differ(false, s.Ledger.Pods[0].Admitting) })
	must(t, r.Runtime.Run(r.ctx, pod))

	got := r.awaitVerdicts("train", policies.AtNode, 1)[0]
	asked := map[string]string{"cpu": "2", "memory": "1Gi", sim.GPU: "1"}
	must(t, differ(&policies.Container{
		Name: "app", Image: "localhost/app:1", CPUs: []int{2, 3}, CPUZones: []string{"node-0"}, CPUCounts: map[string]int{"node-0": 2}, MemoryZones: []string{"node-0"},
		Type: "app", Resources: &input.Resources{Requests: asked, Limits: asked}, PinnedMemory: map[string]map[string]string{"node-0": {"memory": "1Gi"}},
		Exclusive: new(true), AssignedCPUs: []int{2, 3}, EntitledCPUs: 2, SharesCore: new(false),
		Devices: []policies.Device{{Resource: sim.GPU, ID: "gpu-1-0", Zone: "node-1", Zones: []string{"node-1"}}},
	}, got.Input.Container))
	must(t, differ(&policies.Pod{
		Namespace: r.name, Name: "train", UID: pod.UID, QOS: "Guaranteed", NodeSelector: map[string]string{}, Claims: []string{},
		NamespaceLabels: map[string]string{"kubernetes.io/metadata.name": r.name},
	}, got.Input.Pod))
	must(t, differ(policies.Warn, got.Result.Action))
	r.awaitEvent("train", "PolicyWarning", "gpu-1-0")

	// Neither the kubelet nor the API server has told of this one.
	must(t, r.Runtime.Run(r.ctx, r.Pinned("early", 9)))
	early := r.awaitVerdicts("early", policies.AtNode, 1)[0].Input
	if early.Container.Exclusive != nil || early.Container.Devices != nil || early.Pod.NodeSelector != nil || early.Pod.QOS != "Guaranteed" {
		t.Errorf("what is unknown must be absent: %+v, %+v", early.Container, early.Pod)
	}
}

func TestDenialOutlivesAKill(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	must(t, r.Runtime.Run(r.ctx, badPod("before")))
	r.write("policies/no.rego", denyLabelled)
	r.awaitDenial("probe")

	exempt := badPod("dns")
	exempt.Namespace = "kube-system"
	must(t, r.Runtime.Run(r.ctx, exempt))
	must(t, errors.Join(r.Runtime.Update(r.ctx, exempt, exempt.Containers[0]), r.Runtime.Remove(r.ctx, badPod("before"))))

	for range 20 {
		r.awaitDenial("last")
	}
	r.killAgent()
	must(t, differ(20, len(r.verdicts("last", policies.AtNode))))
	must(t, r.Runtime.Run(r.ctx, badPod("unchecked")))
}

func TestBrokenPolicyLeavesTheLastGoodOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/no.rego", "package topokeeper.rules.no_bad\n\ndeny contains 1 if {\n")
	r.startAgent()
	r.awaitUnready("no.rego:")
	r.awaitAvailable("cpu", 7, 8)

	r.write("policies/no.rego", denyLabelled)
	r.awaitReady()
	r.write("policies/no.rego", strings.Replace(denyLabelled, "labels", "lables", 1))
	r.awaitEvent(r.name, "PolicyRefused", "no.rego:3")
	r.awaitMetric("topokeeper_policy_last_reload_successful", 0)
	r.awaitDenial("a")

	r.killAgent()
	r.startAgent()
	r.awaitReady()
	r.awaitDenial("b")
}

func TestRunawayRuleIsVoidAndThePluginStays(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/no.rego", denyLabelled)
	r.write("policies/slow.rego", `package topokeeper.rules.a_slow

deny contains "never" if {
	some a in numbers.range(1, 30000)
	some b in numbers.range(1, 30000)
	a + b == count(input.pod.name) - 1000
}
`)
	r.startAgent()
	r.awaitReady()
	r.awaitDenial("a")
	must(t, r.Runtime.Run(r.ctx, sim.Shared("good")))
	result := r.awaitVerdicts("good", policies.AtNode, 1)[0].Result
	if len(result.Void) != 1 || result.Void[0].Rule != "a-slow" {
		t.Errorf("void = %+v, want the slow rule alone", result.Void)
	}
	must(t, differ(1, len(r.Runtime.Syncs())))
}

func TestAuditFindsWhatStartedUnseenAndLogsItOnce(t *testing.T) {
	for name, flags := range map[string][]string{"through NRI": {"--cri-socket="}, "through CRI": {"--nri-socket="}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, api)
			must(t, r.Runtime.Run(r.ctx, r.admit(badPod("sneaked"))))
			r.write("policies/no.rego", denyLabelled)
			r.startAgent(append(flags, "--audit-interval=200ms")...)
			r.awaitReady()
			r.awaitVerdicts("sneaked", policies.AtAudit, 1)
			r.awaitEvent("sneaked", "PolicyAudit", "[no-bad]")
			for range 2 {
				last := r.metric("topokeeper_audit_last_timestamp_seconds")
				eventually(t, "another audit", func() error { return differ(true, r.metric("topokeeper_audit_last_timestamp_seconds") > last) })
			}

			r.write("config.yaml", "rules: {no-bad: {action: 'off'}}\n")
			all := r.awaitVerdicts("sneaked", policies.AtAudit, 2)
			want := []policies.Finding{{Rule: "no-bad", Action: policies.Deny, Message: "remove the label bad"}}
			must(t, differ(want, all[0].Result.Findings))
			must(t, differ(want, all[1].Result.Cleared))
		})
	}
}

func TestAuditFindsASharedContainerLeftOnExclusiveCPUs(t *testing.T) {
	t.Parallel()
	r := startRig(t, "--audit-interval=0")
	shared := r.admit(sim.Shared("web"))
	must(t, r.Runtime.Run(r.ctx, shared))
	must(t, r.Runtime.Run(r.ctx, r.admit(r.Pinned("db", 2, 3))))
	found := r.awaitVerdicts("web", policies.AtAudit, 1)[0]
	must(t, differ([]policies.Overlap{{Owner: r.name + "/db/app", CPUs: []int{2, 3}}}, found.Input.Container.Overlaps))

	// The CPU manager catches up.
	must(t, r.Runtime.Update(r.ctx, shared, shared.Containers[0]))
	cleared := r.awaitVerdicts("web", policies.AtAudit, 2)[1]
	must(t, differ(found.Result.Findings, cleared.Result.Cleared))
}
