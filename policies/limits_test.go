package policies

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/internal/queuedlog"
)

func TestAnErasedValueReachesNoLog(t *testing.T) {
	const secret = "hunter2-hunter2"
	var stderr strings.Builder
	options := policyTree{
		"a.rego":      regoRule("a", "deny contains 1 if to_number(upper(input.object.spec.env[0].value))\ndeny contains 2 if to_number(input.pod.annotations.token)"),
		"b.rego":      regoRule("b", `warn contains sprintf("found %v here", [v]) if some v in input.object.spec.env`+"\nwarn contains input.pod.annotations.token"),
		"config.yaml": "eraseKeys: [token]",
	}.options(t)
	options.Logger = queuedlog.New(slog.New(slog.NewTextHandler(&stderr, nil)))
	e := mustLoadPolicy(t, options)
	var exported []Event
	log := OpenLog(LogOptions{Policy: e.LogPolicy, Export: func(event Event) { exported = append(exported, event) }})
	copies := map[string]string{"kapp.k14s.io/original": secret, "token": secret}
	container := alignedInput()
	container.Pod.Annotations, container.Node.Annotations = copies, copies
	object := &Input{At: AtWebhook, PodSets: []PodSet{{Annotations: copies}}, Object: map[string]any{"spec": map[string]any{"env": []any{map[string]any{"name": "A", "value": secret}}}}}
	// A message about a container becomes an Event.
	quoted := map[Point]string{AtNode: "(erased)", AtWebhook: secret}
	for _, in := range []*Input{container, object} {
		d := e.Decide(t.Context(), in)
		if len(d.Result.Void) != 1 || !strings.Contains(d.Result.Void[0].Reason, "to_number failed") || !strings.Contains(d.Result.Findings[0].Message, quoted[in.At]) {
			t.Errorf("the rules did not see the value: %+v", d.Result)
		}
		log.Record(t.Context(), d)
	}
	log.Note(PathExclude, "", "", "", &ExcludeInput{Node: container.Node, Pods: []Pod{*container.Pod}}, Exclusions{})
	queuedlog.Flush(options.Logger)
	events, err := json.Marshal(exported)
	if all := string(events) + stderr.String(); err != nil || len(exported) != 3 || strings.Contains(strings.ToLower(all), "hunter2") || !strings.Contains(all, "rule gave no answer") {
		t.Errorf("logged %s, %v", all, err)
	}
}

func TestFunctionsThatParseHaveLimits(t *testing.T) {
	aliases := "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]"
	dense := "[" + strings.Repeat("1,", 60_000) + "1]"
	e := mustLoadPolicy(t, policyTree{
		"a.rego": regoRule("a", `warn contains "parsed" if yaml.unmarshal(input.pod.annotations.yaml).b[0] == 1`+"\n"+
			`warn contains "parsed" if json.unmarshal(input.pod.annotations.json)[0] == json.unmarshal(input.pod.annotations.json)[1]`+"\n"+
			`warn contains "parsed" if rego.parse_module("x", input.pod.annotations.rego)`),
	}.options(t))
	for _, tc := range []struct{ key, value, void string }{
		{"yaml", "a: &a 1\nb: [*a]", ""},
		{"yaml", aliases, "4 MiB, with aliases expanded"},
		{"yaml", dense, "limit of 50000 entries"},
		{"json", dense[:1] + dense[40_001:], ""},
		{"json", dense, "limit of 50000 entries"},
		{"json", strings.Repeat(" ", 1<<20+1), "limit of 1024 KiB"},
		{"rego", "package a", ""},
		{"rego", "package a\nx := " + strings.Repeat("[", 10_000), "nested past the limit"},
	} {
		in := alignedInput()
		in.Pod.Annotations[tc.key] = tc.value
		got := e.Decide(t.Context(), in).Result
		if tc.void == "" && got.Action != Warn || tc.void != "" && (len(got.Void) != 1 || !strings.Contains(got.Void[0].Reason, tc.void)) {
			t.Errorf("%s %.20q: got %.300v, want the void %q", tc.key, tc.value, got, tc.void)
		}
	}
}
