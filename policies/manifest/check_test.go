package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies"
)

var loadBuiltins = sync.OnceValues(func() (*policies.Engine, error) {
	return policies.Load(context.Background(), policies.Options{Timeout: time.Minute})
})

func checker(t testing.TB, version, gates string) Checker {
	t.Helper()
	engine, err := loadBuiltins()
	if err != nil {
		t.Fatal(err)
	}
	// The recorded verdicts are from before Kueue 0.20, and so are the tests of slices that leave a remainder.
	cluster, err := objects.NewClusterWithKueue(version, "0.19", gates)
	if err != nil {
		t.Fatal(err)
	}
	return Checker{Engine: engine, Cluster: cluster}
}

func objectsIn(t testing.TB, text []byte) []Object {
	t.Helper()
	all, problems := (&parser{file: "test", named: true, compact: true}).parse(text)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return all
}

func findingsIn(t testing.TB, c Checker, text []byte) []Finding {
	t.Helper()
	findings, problems := c.Check(t.Context(), objectsIn(t, text))
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return findings
}

func denies(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Action == policies.Deny })
}

func fires(findings []Finding, rule string) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Rule == rule })
}

func recorded[Case any](t *testing.T, name string) (cases []Case) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var c Case
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func TestAgreesWithKueue(t *testing.T) {
	for i, tc := range recorded[struct {
		Annotations     json.RawMessage
		Valid, Explicit bool
	}](t, "tas.jsonl") {
		pod := fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"annotations": %s}}`, tc.Annotations)
		got := findingsIn(t, checker(t, policies.LatestKubernetes, ""), pod)
		// With no queue, tas-no-queue shows what is taken for an explicit request.
		if denies(got) == tc.Valid || tc.Valid && fires(got, "tas-no-queue") != tc.Explicit {
			t.Errorf("line %d: %s: Kueue says valid %t and explicit %t, but got %v", i+1, tc.Annotations, tc.Valid, tc.Explicit, got)
		}
	}
}

func TestAgreesWithAPIServer(t *testing.T) {
	rulesByReason := map[string]string{"spec is immutable": "dra-spec-immutable", "neither request form": "dra-request-form", "both request forms": "dra-request-form"}
	for i, tc := range recorded[struct {
		Gates                        map[string]bool
		Old, Object                  json.RawMessage
		Accepted, TolerationsDropped bool
		Reason                       string
	}](t, "dra.jsonl") {
		c := checker(t, "1.34", "")
		maps.Copy(c.Cluster.Gates, tc.Gates)
		c.Old = objectsIn(t, tc.Old)
		got := findingsIn(t, c, tc.Object)
		if denies(got) == tc.Accepted || tc.Accepted && fires(got, "dra-tolerations-dropped") != tc.TolerationsDropped {
			t.Errorf("line %d: the server says accepted %t and dropped %t, but got %v", i+1, tc.Accepted, tc.TolerationsDropped, got)
		}
		for reason := range strings.SplitSeq(tc.Reason, "; ") {
			rule, ok := rulesByReason[reason]
			if !ok {
				rule = "dra-toleration-invalid"
			}
			if reason != "" && !fires(got, rule) {
				t.Errorf("line %d: the server says %q, but %s is not among %v", i+1, reason, rule, got)
			}
		}
	}
}

// No server of 1.35 was at hand. These verdicts follow its source, pkg/api/resourceclaimspec.
func TestTolerationsFrom135(t *testing.T) {
	kinds := map[string]string{"ResourceClaim": `{devices: {requests: [%s]}}`, "ResourceClaimTemplate": `{spec: {devices: {requests: [%s]}}}`}
	forms := []string{`{name: a, exactly: {deviceClassName: c, tolerations: [%s]}}`, `{name: a, firstAvailable: [{name: b, deviceClassName: c, tolerations: [%s]}]}`}
	const toleration = `{key: ecc, effect: NoSchedule}`
	for name, tc := range map[string]struct {
		gate, update, inUse bool
		want                []string
	}{
		"create, gate off":        {want: []string{"dra-tolerations-dropped"}},
		"create, gate on":         {gate: true},
		"update, gate off":        {update: true, want: []string{"dra-tolerations-dropped"}},
		"update, gate on":         {update: true, gate: true, want: []string{"dra-spec-immutable"}},
		"update in use, gate off": {update: true, inUse: true},
		"update in use, gate on":  {update: true, inUse: true, gate: true},
	} {
		for kind, spec := range kinds {
			for _, form := range forms {
				object := `{apiVersion: resource.k8s.io/v1, kind: ` + kind + `, metadata: {name: x}, spec: ` + fmt.Sprintf(spec, form) + `}`
				c := checker(t, "1.35", fmt.Sprintf("DRADeviceTaints=%t", tc.gate))
				if tc.inUse {
					c.Old = objectsIn(t, fmt.Appendf(nil, object, toleration))
				} else if tc.update {
					c.Old = objectsIn(t, fmt.Appendf(nil, object, ""))
				}
				var got []string
				for _, f := range findingsIn(t, c, fmt.Appendf(nil, object, toleration)) {
					got = append(got, f.Rule)
				}
				if diff := cmp.Diff(tc.want, got); diff != "" {
					t.Errorf("%s: %s (-want +got):\n%s", name, object, diff)
				}
			}
		}
	}
}

// Each file of the archive marks the lines on which it expects findings with "# want: rule rule".
func TestWorkloads(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/workloads.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range archive.Files {
		t.Run(file.Name, func(t *testing.T) {
			var want, got []string
			for i, line := range strings.Split(string(file.Data), "\n") {
				_, rules, _ := strings.Cut(line, "# want: ")
				for _, rule := range strings.Fields(rules) {
					want = append(want, fmt.Sprint(i+1, " ", rule))
				}
			}
			for _, f := range findingsIn(t, checker(t, policies.LatestKubernetes, ""), file.Data) {
				got = append(got, fmt.Sprint(f.Line, " ", f.Rule))
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestUpdateReportsOnlyNewViolations(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: %q, annotations: {kueue.x-k8s.io/podset-slice-size: %q}}}` + "\n---\n"
	c := checker(t, policies.LatestKubernetes, "")
	c.Old = objectsIn(t, fmt.Appendf(nil, pod+pod, "a", "2", "b", "2"))
	if got := findingsIn(t, c, fmt.Appendf(nil, pod, "a", "0")); len(got) != 1 || got[0].Rule != "tas-annotation-value" {
		t.Errorf("an update got %v, want tas-annotation-value alone", got)
	}
	if got := findingsIn(t, c, fmt.Appendf(nil, pod, "c", "2")); !fires(got, "tas-slice-pair") {
		t.Errorf("another namespace's pod got %v, want tas-slice-pair", got)
	}
	if _, problems := c.Check(t.Context(), objectsIn(t, fmt.Appendf(nil, pod, "", "2"))); len(problems) != 1 {
		t.Errorf("a pod that may be either of two got the problems %v, want one", problems)
	}
}

// mixedManifests are equal parts of sliced Jobs, Deployments, allocated claims, slices and Topologies.
func mixedManifests(n int) []byte {
	const text = `---
apiVersion: batch/v1
kind: Job
metadata: {name: job-N, labels: {kueue.x-k8s.io/queue-name: gpu}}
spec:
  parallelism: 6
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: example.com/block
        kueue.x-k8s.io/podset-slice-required-topology-constraints: '[{"topology": "example.com/rack-N", "size": 4}]'
    spec:
      containers: [{name: main, image: train, args: [a, b], resources: {limits: {cpu: 4, memory: 8Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-N, labels: {app: web}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum: abc}}
    spec:
      containers: [{name: main, image: web, ports: [{containerPort: 80}], env: [{name: A, value: b}]}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: claim-N}
spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, tolerations: [{key: ecc, operator: Exists}]}}]}}
status: {allocation: {devices: {results: [{request: gpu, driver: gpu, pool: node-N, device: gpu-0}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-N}
spec: {driver: gpu, pool: {name: node-N}, devices: [{name: gpu-0, taints: [{key: hot, effect: NoSchedule}]}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: topology-N}
spec: {levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack-N}]}
`
	var all []byte
	for i := range n / 5 {
		all = append(all, strings.ReplaceAll(text, "-N", fmt.Sprint("-", i))...)
	}
	return all
}

func TestEachObjectFindsItsContextAmongMany(t *testing.T) {
	got := map[string]int{}
	for _, f := range findingsIn(t, checker(t, policies.LatestKubernetes, ""), mixedManifests(250)) {
		got[f.Rule]++
	}
	if diff := cmp.Diff(map[string]int{"tas-slice-remainder": 50, "dra-toleration-no-effect": 50, "dra-device-tainted": 50}, got); diff != "" {
		t.Errorf("findings by rule (-want +got):\n%s", diff)
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			c, text := checker(b, policies.LatestKubernetes, ""), mixedManifests(n)
			for b.Loop() {
				findingsIn(b, c, text)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/manifest")
		})
	}
}
