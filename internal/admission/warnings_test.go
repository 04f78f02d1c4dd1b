package admission

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/topokeeper/topokeeper/policies"
)

func warningsOf(rule string, messages ...string) (findings []policies.Finding) {
	for _, message := range messages {
		findings = append(findings, policies.Finding{Rule: rule, Action: policies.Warn, Message: message})
	}
	return findings
}

func TestWarnings(t *testing.T) {
	long := "spec." + strings.Repeat("a", 250)
	for name, tc := range map[string]struct{ messages, want []string }{
		"a short one is as the rule wrote it": {[]string{"spec.a: bad; fix it"}, []string{"[r] spec.a: bad; fix it"}},
		"a long path goes last":               {[]string{long + ": bad; fix it"}, []string{"[r] bad; fix it (at " + long + ")"}},
		"repeats are folded": {
			[]string{"jobs[0].x[a.io/k]: move it to jobs[0].y", "jobs[1].x[a.io/k]: move it to jobs[1].y", "head.x[a.io/k]: move it to jobs[2].y"},
			[]string{"[r] move it to jobs[0].y (in 3 places, the first at jobs[0].x[a.io/k])"},
		},
		"other fields are not repeats": {
			[]string{"x[a.io/k]: bad", "x[b.io/k]: bad", "x[0].a: bad", "x[0].b: bad"},
			[]string{"[r] x[a.io/k]: bad", "[r] x[b.io/k]: bad", "[r] x[0].a: bad", "[r] x[0].b: bad"},
		},
		"a name is not a path": {[]string{"db: too big", "web: too big"}, []string{"[r] db: too big", "[r] web: too big"}},
	} {
		if diff := cmp.Diff(tc.want, wordWarnings(warningsOf("r", tc.messages...))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWarningsThatDoNotFitAreCounted(t *testing.T) {
	var findings []policies.Finding
	for i := range 100 {
		findings = append(findings, warningsOf("loud", fmt.Sprint(i, strings.Repeat("é", 300)))...)
	}
	got := wordWarnings(append(findings, warningsOf("quiet", "once")...))
	if total := utf8.RuneCountInString(strings.Join(got, "")); total > allWarningsRunes {
		t.Errorf("the warnings total %d characters", total)
	}
	if last := got[len(got)-1]; got[1] != "[quiet] once" || !strings.HasPrefix(last, fmt.Sprint(101-(len(got)-1), " more warnings")) {
		t.Errorf("got %q", got)
	}
}
