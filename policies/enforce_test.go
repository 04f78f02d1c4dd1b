package policies

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/topokeeper/topokeeper/policies/input"
)

func TestScopesAndExceptions(t *testing.T) {
	e := mustLoadPolicy(t, policyTree{"a.rego": sayingRule("no"), "config.yaml": `
rules:
  a:
    action: "off"
    scoped:
      - {namespaces: [ci-*], nodeSelector: {pool: canary}, action: warn}
      - {nodeSelector: "pool in (canary, early)", at: {node: deny}}
      - {namespaces: [team-*], action: deny}
exceptions:
  - {rule: a, namespaces: [team-old], reason: expired, expires: 2026-03-01}
  - {rule: a, namespaces: [team-*], podSelector: {legacy: "true"}, reason: being migrated, expires: "2026-04-01T00:00:00Z"}
`}.options(t))
	legacy := map[string]string{"legacy": "true"}
	excepted := Finding{Action: DryRun, Exception: "being migrated"}
	for name, tc := range map[string]struct {
		at              Point
		namespace, pool string
		labels          map[string]string
		want            Finding
	}{
		"outside every scope":             {namespace: "web", pool: "main"},
		"on a pool that enforces first":   {namespace: "web", pool: "early", want: Finding{Action: Deny}},
		"at a point that the scope omits": {at: AtAudit, namespace: "web", pool: "early"},
		"the first scope wins":            {namespace: "ci-1", pool: "canary", want: Finding{Action: Warn}},
		"both conditions must hold":       {namespace: "ci-1", pool: "main"},
		"by namespace":                    {namespace: "team-a", want: Finding{Action: Deny}},
		"an exception":                    {namespace: "team-a", labels: legacy, want: excepted},
		"only in its namespaces":          {namespace: "web", pool: "early", labels: legacy, want: Finding{Action: Deny}},
		"an expired exception":            {namespace: "team-old", want: Finding{Action: Deny, Message: " (its exception expired at 2026-03-01T00:00:00Z)"}},
		"an expired one beside another":   {namespace: "team-old", labels: legacy, want: excepted},
		"a workload by its templates":     {at: AtWebhook, namespace: "team-a", labels: legacy, want: excepted},
		"a workload has no node":          {at: AtWebhook, namespace: "web"},
	} {
		in := alignedInput()
		in.Pod.Namespace, in.Pod.Labels, in.Node.Labels["pool"] = tc.namespace, tc.labels, tc.pool
		if tc.at == AtWebhook {
			in = &Input{Object: map[string]any{"metadata": map[string]any{"namespace": tc.namespace}}, PodSets: []PodSet{{Labels: tc.labels}}}
		}
		if in.At = tc.at; tc.at == "" {
			in.At = AtNode
		}
		want := Result{Action: Allow}
		if tc.want.Action != "" {
			tc.want.Rule, tc.want.Message = "a", "no"+tc.want.Message
			want = Result{Action: tc.want.Action, Findings: []Finding{tc.want}}
		}
		t.Run(name, func(t *testing.T) {
			wantVerdict(t, want, e.DecideAt(t.Context(), in, time.Date(2026, 3, 15, 0, 0, 0, 0, time.UTC)))
		})
	}
}

func TestOnlyRulesThatAskForItRunAtBind(t *testing.T) {
	files := policyTree{"a.rego": sayingRule("everywhere"), "config.yaml": "rules: {a: {action: deny}}"}
	if mustLoadPolicy(t, files.options(t)).RunsAt(input.AtBind) {
		t.Error("a rule without custom.at runs at bind")
	}
	files["b.rego"] = "# METADATA\n# custom: {at: {bind: deny}}\n" + regoRule("b", `deny contains c.name if { some c in input.placement.containers; c.exclusiveCPUs > 1; "node-0" in c.zones }`)
	e, in := mustLoadPolicy(t, files.options(t)), alignedInput()
	in.At, in.Container = input.AtBind, nil
	in.Placement = &input.Placement{Containers: []input.ContainerPlacement{{Name: "main", Zones: []string{"node-0"}, ExclusiveCPUs: 2}}}
	wantVerdict(t, Result{Action: Deny, Findings: []Finding{{Rule: "b", Action: Deny, Message: "main"}}}, e.Judge(t.Context(), Request{Input: in, Trial: true}))
	if !e.RunsAt(input.AtBind) || testutil.CollectAndCount(e.metrics.decisions) != 0 {
		t.Error("no rule runs at bind, or a trial was counted")
	}
	wantVerdict(t,
		Result{Action: DryRun, DryRun: true, Findings: []Finding{{Rule: "b", Action: DryRun, Message: "main"}, {Rule: input.GuardFit, Action: DryRun, Message: "full"}}},
		e.Judge(t.Context(), Request{Input: in, DryRun: true, Findings: []Finding{{Rule: input.GuardFit, Action: Deny, Message: "full"}}}))
	wantVerdict(t, Result{Action: Allow}, e.Judge(t.Context(), Request{Input: in, Only: func(id string) bool { return id != "b" }}))
}

func TestAVoidRuleKeepsItsLastVerdict(t *testing.T) {
	options := policyTree{
		"a.rego":      regoRule("a", `deny contains "too large" if to_number(input.pod.labels.size) > 1`),
		"config.yaml": "onDeny: evict",
	}.options(t)
	log := OpenLog(LogOptions{Dir: t.TempDir()})
	defer log.Close()
	e := mustLoadPolicy(t, options)
	try := func(uid, container, size, want string) {
		t.Helper()
		in := alignedInput()
		in.Pod.UID, in.Container.Name, in.Pod.Labels["size"] = uid, container, size
		d := e.Decide(t.Context(), in)
		log.Record(t.Context(), d)
		got := ""
		if d.Result.Action == Deny {
			got = d.Result.Findings[0].Message
		}
		if got != want {
			t.Errorf("%s/%s of size %s got %+v, want the denial %q", uid, container, size, d.Result, want)
		}
	}
	try("1", "main", "2", "too large")
	try("1", "main", "void", lastVerdictPrefix+"too large")
	try("1", "other", "void", "")
	try("2", "main", "void", "")
	try("3", "main", "2", "too large")
	try("3", "main", "1", "")
	try("3", "main", "void", "")

	_ = log.Close()
	e = mustLoadPolicy(t, options)
	for range 2 {
		if err := e.RecallDenials(t.Context(), log); err != nil {
			t.Fatal(err)
		}
	}
	try("1", "main", "void", lastVerdictPrefix+"too large")
	try("3", "main", "void", "")
	want := []Denial{{
		Namespace: "team-a", Pod: "trainer", UID: "1", Container: "main", Attempts: 3, Evict: true,
		Findings: []Finding{{Rule: "a", Action: Deny, Message: lastVerdictPrefix + "too large"}},
	}}
	if diff := cmp.Diff(want, e.Denials(), cmpopts.IgnoreFields(Denial{}, "Time")); diff != "" {
		t.Errorf("denials (-want +got):\n%s", diff)
	}
}

func TestWhichDenialsEvict(t *testing.T) {
	for config, want := range map[string]bool{
		"":                            false,
		"rules: {a: {onDeny: evict}}": true,
		"onDeny: evict\nrules: {a: {onDeny: retry}}":               false,
		"onDeny: evict\nonError: deny\nrules: {a: {action: warn}}": false,
	} {
		e := mustLoadPolicy(t, policyTree{"a.rego": sayingRule("no"), "void.rego": regoRule("void", "deny := input.pod.name"), "config.yaml": config}.options(t))
		e.Decide(t.Context(), alignedInput())
		if got := e.Denials(); len(got) != 1 || got[0].Evict != want {
			t.Errorf("with %q got %+v", config, got)
		}
	}
}

func TestARuleCanSpareAnInitContainer(t *testing.T) {
	dpdk, err := os.ReadFile("testdata/dpdk/dpdk.rego")
	if err != nil {
		t.Fatal(err)
	}
	e := mustLoadPolicy(t, policyTree{"a.rego": strings.ReplaceAll(string(dpdk), "\tdpdk\n", "\tdpdk\n\tinput.container.type != \"init\"\n")}.options(t))
	for kind, want := range map[input.ContainerType]Action{input.AppContainer: Deny, input.InitContainer: Allow} {
		in := alignedInput()
		in.Pod.Labels["telco.example.com/dpdk"], in.Container.Type, in.Container.Resources = "true", kind, &input.Resources{}
		if got := e.Decide(t.Context(), in).Result; got.Action != want {
			t.Errorf("a container of type %s got %+v", kind, got)
		}
	}
}
