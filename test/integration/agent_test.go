//go:build integration

package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/bundle"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/history"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

func TestOneshotWaitsForItsBundle(t *testing.T) {
	t.Parallel()
	var data bytes.Buffer
	must(t, bundle.NewWriter(&data).Write(bundle.Bundle{Data: map[string]any{}, Modules: []bundle.ModuleFile{
		{URL: "/a.rego", Path: "/a.rego", Raw: []byte("package topokeeper.exclude\n\nresources contains \"" + sim.GPU + "\"\n")},
	}}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(time.Second) // The agent has read its other sources by then.
		_, _ = w.Write(data.Bytes())
	}))
	defer server.Close()
	r := newRig(t, api)
	r.write("opa.yaml", fmt.Sprintf("services: {s: {url: %q}}\nbundles: {site: {service: s}}\n", server.URL))
	out, err := process.Command(binary, r.name, r.agentArgs("--oneshot", "--no-publish", "--opa-config="+r.Path("opa.yaml"))...).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "node-1  cpu") || strings.Contains(string(out), sim.GPU) {
		t.Errorf("%v; want the zones without the resource that the bundle excludes:\n%s", err, out)
	}
}

func TestRulesSeeThePodsSpecAndItsNamespace(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/tier.rego", `package topokeeper.rules.tier

deny contains sprintf("%s of %s asks for %s CPUs", [input.container.type, input.pod.serviceAccount, input.container.resources.requests.cpu]) if {
	input.pod.namespaceLabels.tier == "free"
}
`)
	r.startAgent("--audit-interval=0")
	r.awaitReady()
	pod := r.Pinned("db", 2, 3)
	pod.Namespace = r.name
	object := pod.Object(r.name)
	object.Spec.ServiceAccountName = "runner"
	object, err := api.Core.Pods(r.name).Create(r.ctx, object, metav1.CreateOptions{})
	must(t, err)
	pod.UID = string(object.UID)
	must(t, errors.Join(r.Kubelet.Admit(pod), api.SetPhase(r.ctx, r.name, "db", corev1.PodRunning), r.Runtime.Run(r.ctx, pod)))

	// A new label on the namespace is reason enough for an audit.
	_, err = api.Core.Namespaces().Patch(r.ctx, r.name, types.MergePatchType, []byte(`{"metadata":{"labels":{"tier":"free"}}}`), metav1.PatchOptions{})
	must(t, err)
	r.awaitEvent("db", "PolicyAudit", "[tier] app of runner asks for 2 CPUs")

	answer := client.Ask[ruleinput.Running](r.ctx, []client.Peer{client.Local(r.Path("state"))}, ruleinput.RunningPath)[0]
	must(t, answer.Err)
	inputs := answer.Value.Inputs()
	if len(inputs) != 1 || inputs[0].At != input.AtAudit || inputs[0].Node.Name != r.name || inputs[0].Pod.NamespaceLabels["tier"] != "free" {
		t.Errorf("inputs = %+v", inputs)
	}
}

func TestEachChangeOfHoldingsIsRecorded(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	awaitHolders := func(at func() time.Time, want string) {
		eventually(t, "the history", func() error {
			ledger, _, err := history.At(r.ctx, at(), func(ctx context.Context, f decisionlog.Filter) (decisionlog.Page, error) {
				return decisionlog.Read(ctx, r.Path("state"), f)
			})
			if err != nil {
				return err
			}
			var got string
			for _, pod := range ledger.Pods {
				got += fmt.Sprint(pod.Name, pod.Containers[0].CPUs)
			}
			return differ(want, got)
		})
	}
	first := r.admit(r.Pinned("first", 2, 3))
	awaitHolders(time.Now, "first[2 3]")
	earlier := time.Now()

	// The record goes on under the next agent.
	next := r.startSuccessor()
	r.remove(first)
	r.admit(r.Pinned("second", 2))
	r.stopAgent()
	awaitHolders(time.Now, "second[2]")
	awaitHolders(func() time.Time { return earlier }, "first[2 3]")
	next.awaitStatus("it serves the socket", func(*query.Status) error { return nil })
	must(t, differ(false, strings.Contains(next.cli("decisions", "-o", "json"), decisionlog.PathHoldings)))
}

func (r *rig) awaitStatus(what string, check func(*query.Status) error) {
	r.t.Helper()
	eventually(r.t, what, func() error {
		answer := client.Ask[query.Status](r.ctx, []client.Peer{client.Local(r.Path("state"))}, query.StatusPath)[0]
		if answer.Err != nil {
			return answer.Err
		}
		return check(&answer.Value)
	})
}

func (r *rig) metrics() string {
	r.t.Helper()
	page, err := process.Get(r.ctx, r.address, "/metrics")
	must(r.t, err)
	return page
}

// setCgroup gives a pod's first container the files of a v2 cgroup.
func (r *rig) setCgroup(pod sim.Pod, cpus, mems, numaStat string) {
	r.t.Helper()
	dir := filepath.Join("cgroup", r.Runtime.Request(pod, pod.Containers[0]).Container.Linux.CgroupsPath)
	must(r.t, os.MkdirAll(r.Path(dir), 0o755))
	r.write(dir+"/cpuset.cpus.effective", cpus)
	r.write(dir+"/cpuset.mems.effective", mems)
	r.write(dir+"/memory.numa_stat", numaStat)
}

// awaitPodVerdicts waits until the command pods gives each named pod a verdict.
func (r *rig) awaitPodVerdicts(want map[string]string) {
	r.t.Helper()
	eventually(r.t, "the verdicts", func() error {
		out, _ := process.Command(binary, r.name, "pods", "--state-dir="+r.Path("state")).CombinedOutput() // A misaligned pod may set the status.
		for pod, verdict := range want {
			if !regexp.MustCompile(`/` + pod + `\s.*\s` + verdict + `\b`).Match(out) {
				return fmt.Errorf("%s is not %s:\n%s", pod, verdict, out)
			}
		}
		return nil
	})
}
