package policies

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/topokeeper/topokeeper/internal/kube"
)

func TestDecideActions(t *testing.T) {
	const at = "# METADATA\n# custom: {at: {node: warn, audit: off}}\n"
	for name, tc := range map[string]struct {
		metadata, config, namespace string
		at                          Point
		deny, warn                  Action
	}{
		"a user's rule denies and warns":        {deny: Deny, warn: Warn},
		"and does so everywhere":                {at: AtWebhook, deny: Deny, warn: Warn},
		"METADATA sets the default":             {metadata: at, deny: Warn, warn: Warn},
		"METADATA can leave a point off":        {metadata: at, at: AtAudit},
		"the config turns such a point on":      {metadata: at, at: AtAudit, config: "rules: {my-rule: {action: warn}}", deny: Warn, warn: Warn},
		"but not one that is not listed":        {metadata: at, at: AtCLI, config: "rules: {my-rule: {action: deny}}"},
		"the config raises warn to deny":        {metadata: at, config: "rules: {my-rule: {action: deny}}", deny: Deny, warn: Deny},
		"dryrun":                                {config: "rules: {my-rule: {action: dryrun}}", deny: DryRun, warn: DryRun},
		"off":                                   {config: "rules: {my-rule: {action: off}}"},
		"a point wins over the action":          {config: "rules: {my-rule: {action: off, at: {node: warn}}}", deny: Warn, warn: Warn},
		"another point changes nothing":         {config: "rules: {my-rule: {at: {audit: off}}}", deny: Deny, warn: Warn},
		"kube-system is exempt":                 {namespace: "kube-system", deny: Warn, warn: Warn},
		"our own namespace is exempt":           {namespace: "topokeeper", deny: Warn, warn: Warn},
		"also at the webhook":                   {namespace: "kube-system", at: AtWebhook, deny: Warn, warn: Warn},
		"but not in CI":                         {namespace: "kube-system", at: AtCLI, deny: Deny, warn: Warn},
		"exemptions take patterns":              {config: "exemptNamespaces: [team-*]", deny: Warn, warn: Warn},
		"an empty list exempts nobody":          {namespace: "kube-system", config: "exemptNamespaces: []", deny: Deny, warn: Warn},
		"an exemption does not raise a dry run": {namespace: "kube-system", config: "rules: {my-rule: {action: dryrun}}", deny: DryRun, warn: DryRun},
	} {
		t.Run(name, func(t *testing.T) {
			e := mustLoadPolicy(t, policyTree{
				"a.rego":      tc.metadata + regoRule("my_rule", "deny contains \"d\"\nwarn contains \"w\""),
				"config.yaml": tc.config,
			}.options(t))
			in := alignedInput()
			if tc.namespace != "" {
				in.Pod.Namespace = tc.namespace
			}
			if tc.at == AtWebhook || tc.at == AtCLI {
				in = &Input{Object: map[string]any{"metadata": map[string]any{"namespace": in.Pod.Namespace}}}
			}
			if tc.at != "" {
				in.At = tc.at
			}
			want := Result{Action: Allow}
			if tc.deny != "" {
				want = Result{Action: tc.deny, Findings: []Finding{{Rule: "my-rule", Action: tc.deny, Message: "d"}, {Rule: "my-rule", Action: tc.warn, Message: "w"}}}
			}
			wantVerdict(t, want, e.Decide(t.Context(), in))
		})
	}
}

func TestDecideMessages(t *testing.T) {
	for body, want := range map[string][]string{
		`deny := {"b", "a"}`:                         {"a", "b"},
		`deny := [m | some m in ["a", "a"]]`:         {"a"},
		`deny[msg] if msg := "a"`:                    {"a"},
		`deny contains {"msg": "a", "code": 1}`:      {"a"},
		`deny contains 1`:                            {"1"},
		`deny contains format_int(time.now_ns(),10)`: {"1000000007"},
		// A failed call elsewhere does not let a pod off.
		"deny contains \"a\"\ndeny contains \"b\" if to_number(input.pod.name)": {"a"},
	} {
		var got []string
		decision := mustLoadPolicy(t, policyTree{"a.rego": regoRule("a", body)}.options(t)).DecideAt(t.Context(), alignedInput(), time.Unix(1, 7))
		for _, finding := range decision.Result.Findings {
			got = append(got, finding.Message)
		}
		if !slices.Equal(got, want) || !decision.Time.Equal(time.Unix(1, 7)) {
			t.Errorf("%s gave %+v, want %q", body, decision, want)
		}
	}
}

func TestDecideBoundsMessages(t *testing.T) {
	rule := regoRule("a", `deny contains sprintf("%03000d", [n]) if some n in numbers.range(1, 150)`)
	findings := mustLoadPolicy(t, policyTree{"a.rego": rule}.options(t)).Decide(t.Context(), alignedInput()).Result.Findings
	if len(findings) != maxRuleMessages+1 || len(findings[0].Message) != maxMessageBytes+len("...") || findings[maxRuleMessages].Message != "and 50 more" {
		t.Errorf("got %d findings", len(findings))
	}
}

func TestDecideStripsLastApplied(t *testing.T) {
	e := mustLoadPolicy(t, policyTree{"a.rego": regoRule("a", `deny contains "leak" if contains(json.marshal(input), "s3cret")`)}.options(t))
	in := alignedInput()
	in.Pod.Annotations = map[string]string{kube.LastApplied: "s3cret"}
	in.Node.Annotations = in.Pod.Annotations
	in.Object = map[string]any{"metadata": map[string]any{"annotations": map[string]any{kube.LastApplied: "s3cret"}}}
	decision := e.Decide(t.Context(), in)
	wantVerdict(t, Result{Action: Allow}, decision)
	if len(decision.Input.Pod.Annotations)+len(decision.Input.Node.Annotations) > 0 || len(in.Pod.Annotations) != 1 {
		t.Errorf("the decision has %+v and the caller %+v", decision.Input.Pod, in.Pod)
	}
}

func TestDecideConcurrently(t *testing.T) {
	e := mustLoadPolicy(t, policyTree{"a.rego": regoRule("a", `warn contains concat("/", [input.node.name, input.pod.name])`)}.options(t))
	nodes := []*Node{{Name: "a"}, {Name: "b"}}
	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() {
			in := alignedInput()
			in.Node, in.Pod.Name = nodes[i%2], fmt.Sprint(i)
			wantVerdict(t, Result{Action: Warn, Findings: []Finding{{Rule: "a", Action: Warn, Message: in.Node.Name + "/" + in.Pod.Name}}}, e.Decide(t.Context(), in))
		})
	}
	group.Wait()
}

func TestPlacementRulesWarnByDefault(t *testing.T) {
	e := mustLoadPolicy(t, Options{Timeout: time.Minute})
	for rule, change := range map[string]func(*Container){
		"cpus-span-zones": func(c *Container) {
			c.CPUs, c.AssignedCPUs, c.CPUZones = []int{3, 4}, []int{3, 4}, []string{"node-0", "node-1"}
		},
		"memory-away-from-cpus": func(c *Container) { c.MemoryZones = []string{"node-0"} },
		"device-away-from-cpus": func(c *Container) { c.Devices[0].Zone, c.Devices[0].Zones = "node-0", []string{"node-0"} },
		"cpuset-drift":          func(c *Container) { c.CPUs = []int{6} },
		"shared-on-exclusive-cpus": func(c *Container) {
			c.Exclusive, c.AssignedCPUs, c.Overlaps = new(false), nil, []Overlap{{Owner: "a/b/c", CPUs: []int{4}}}
		},
	} {
		for _, at := range []Point{AtNode, AtAudit} {
			in := alignedInput()
			in.At, in.Container.Settled = at, true
			change(in.Container)
			if got := e.Decide(t.Context(), in).Result; got.Action != Warn || len(got.Findings) != 1 || got.Findings[0].Rule != rule {
				t.Errorf("at %s got %+v, want one warning of %s", at, got, rule)
			}
		}
	}
}

const (
	conflictingRego = "x := 1 if input.pod\nx := 2 if input.pod\n"
	endlessRego     = "some a in numbers.range(1, 3000); some b in numbers.range(1, 3000); some c in numbers.range(1, 3000); a + b + c < 0"
)

func TestARuleThatErrsIsVoidAlone(t *testing.T) {
	for name, tc := range map[string]struct {
		body, config, namespace, reason string
		action                          Action
	}{
		"conflict":                  {body: conflictingRego + `deny contains "no" if x`, reason: "a.rego:4: eval_conflict_error"},
		"failed built-in":           {body: `deny contains "no" if to_number(input.pod.name) > 1`, reason: "a.rego:3: eval_builtin_error"},
		"not a set":                 {body: `deny := input.pod.name`, reason: "deny must be a set of strings, but is of type string"},
		"onError deny":              {body: `deny := input.pod.name`, config: "onError: deny", action: Deny},
		"onError deny in an exempt": {body: `deny := input.pod.name`, config: "onError: deny", namespace: "kube-system", action: Warn},
		"onError deny in a dry run": {body: `deny := input.pod.name`, config: "onError: deny\nrules: {a: {action: dryrun}}", action: DryRun},
	} {
		t.Run(name, func(t *testing.T) {
			e := mustLoadPolicy(t, policyTree{"a.rego": regoRule("a", tc.body), "b.rego": regoRule("b", `warn contains "w"`), "config.yaml": tc.config}.options(t))
			in := alignedInput()
			if tc.namespace != "" {
				in.Pod.Namespace = tc.namespace
			}
			for range 4 {
				got := e.Decide(t.Context(), in).Result
				if len(got.Void) != 1 || got.Void[0].Rule != "a" || !strings.Contains(got.Void[0].Reason, tc.reason) {
					t.Fatalf("got %+v, want a void for %q", got, tc.reason)
				}
				want := []Finding{{Rule: "b", Action: Warn, Message: "w"}}
				if tc.action != "" {
					want = slices.Insert(want, 0, Finding{Rule: "a", Action: tc.action, Message: "the rule gave no answer and onError is deny: " + got.Void[0].Reason})
				}
				if diff := cmp.Diff(want, got.Findings); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			}
		})
	}
}

func TestARuleThatOverrunsIsVoidThenSuspended(t *testing.T) {
	options := policyTree{
		"a.rego": regoRule("a", `deny contains "no" if { `+endlessRego+` }`),
		"b.rego": regoRule("b", `deny contains "d"`),
	}.options(t)
	registry := prometheus.NewPedanticRegistry()
	options.Timeout, options.Metrics = time.Second, registry
	e := mustLoadPolicy(t, options)
	for i, reason := range []string{"overran its time", "overran its time", "overran its time", "is suspended after repeated overruns"} {
		in := alignedInput()
		in.Pod.Name = fmt.Sprint("pod-", i)
		wantVerdict(t, Result{Action: Deny, Findings: []Finding{{Rule: "b", Action: Deny, Message: "d"}}, Void: []Void{{Rule: "a", Reason: reason}}}, e.Decide(t.Context(), in))
	}
	err := testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP topokeeper_policy_rule_suspended 1, present while a rule is suspended for all pods because it kept overrunning.
# TYPE topokeeper_policy_rule_suspended gauge
topokeeper_policy_rule_suspended{rule="a"} 1
# HELP topokeeper_policy_voids_total Times that a rule gave no answer, by cause: error, overrun or suspended.
# TYPE topokeeper_policy_voids_total counter
topokeeper_policy_voids_total{cause="overrun",rule="a"} 3
topokeeper_policy_voids_total{cause="suspended",rule="a"} 1
`), "topokeeper_policy_rule_suspended", "topokeeper_policy_voids_total")
	if err != nil {
		t.Error(err)
	}
}

func TestARuleThatHoardsMemoryIsVoidAlone(t *testing.T) {
	e := mustLoadPolicy(t, policyTree{
		"a.rego": regoRule("a", `deny contains "no" if count(numbers.range(1, 10000000)) < 0`),
		"b.rego": regoRule("b", `deny contains "d"`),
	}.options(t))
	wantVerdict(t, Result{Action: Deny, Findings: []Finding{{Rule: "b", Action: Deny, Message: "d"}}, Void: []Void{{Rule: "a", Reason: "overran its memory"}}}, e.Decide(t.Context(), alignedInput()))
}
