package policy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func running(name, revision string) process {
	return process{Name: name, PolicyStatus: daemon.PolicyStatus{Revision: revision, Ready: true}}
}

func TestWhatKeepsStatusWaiting(t *testing.T) {
	for want, second := range map[string]process{
		"":                                 running("b", "new"),
		"b still runs old.":                running("b", "old"),
		"a and b run different revisions.": running("b", "other"),
		"b lacks some of its rules.":       {Name: "b", PolicyStatus: daemon.PolicyStatus{Revision: "new"}},
		"b did not answer.":                {Name: "b", Unanswered: "timed out"},
	} {
		if got := (&Status{From: "old"}).pending([]process{running("a", "new"), second}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStatusGivesEachErrorOnce(t *testing.T) {
	all := []process{running("a", "new"), running("b", "old"), running("webhook/c", "old")}
	all[0].Suspended = []string{"slow"}
	all[1].Error, all[2].Error = "a.rego:1: \x1b\nb.rego:2: bad", "a.rego:1: \x1b\nb.rego:2: bad"
	var got strings.Builder
	if err := (&Status{Format: &output.Format{Name: "table"}}).print(&got, all); err != nil {
		t.Fatal(err)
	}
	want := `PROCESS    REVISION  STATE    SUSPENDED
a          new       ok       slow
b          old       refused  -
webhook/c  old       refused  -

b and 1 more:
  refused: a.rego:1: \x1b
  b.rego:2: bad
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
