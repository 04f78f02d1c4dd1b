//go:build integration && linux

package release

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// recordState keeps the state directory of an agent that has stopped, and the decisions that this release reads in it.
func recordState(t *testing.T, dir string) {
	t.Helper()
	to := filepath.Join(released, *record)
	writeFile(t, filepath.Join(to, "decisions.json"), topokeeper(t, "decisions", "--state-dir="+dir, "-o", "json"))
	tar(t, "--create", "--gzip", "--file", filepath.Join(to, "state.tar.gz"), "--directory", dir, ".")
}

func tar(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("tar", args...).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, out)
	}
}

func TestStateDirectory(t *testing.T) {
	eachRelease(t, "state.tar.gz", func(t *testing.T, archive string) {
		node := newNode(t)
		state := node.Path("state")
		must(t, os.MkdirAll(state, 0o700))
		tar(t, "--extract", "--no-same-owner", "--file", archive, "--directory", state)
		want := eventsByID(t, readFile(t, filepath.Join(filepath.Dir(archive), "decisions.json")))
		requireEvents := func(when string) {
			t.Helper()
			got := eventsByID(t, topokeeper(t, "decisions", "--state-dir="+state, "-o", "json"))
			for id, event := range want {
				for field, value := range event {
					if diff := cmp.Diff(value, got[id][field]); diff != "" {
						t.Fatalf("%s, the %s of decision %s (-want +got):\n%s", when, field, id, diff)
					}
				}
			}
		}
		requireEvents("with no agent")

		// As its own files are broken, the agent can have the rule only from the state directory.
		writeFile(t, node.Path("policies/broken.rego"), []byte("package"))
		startAgent(t, node, "--policy-dir="+node.Path("policies"))
		stray := strayPod(node)
		stray.Name = "successor"
		must(t, node.Kubelet.Admit(stray))
		eventually(t, "the last good rule to deny", func() error {
			if err := node.Runtime.Create(t.Context(), node.Runtime.Request(stray, stray.Containers[0])); err == nil || !strings.Contains(err.Error(), "gpu-needs-team") {
				return errors.Join(errors.New("it has not"), err)
			}
			return nil
		})
		eventually(t, "the log to take a new decision", func() error {
			return contains(topokeeper(t, "decisions", "--state-dir="+state), stray.Name)
		})
		requireEvents("once today's agent has written to the log")
	})
}

func eventsByID(t *testing.T, stream []byte) map[any]map[string]any {
	t.Helper()
	events := map[any]map[string]any{}
	for _, document := range decodeAll(t, stream) {
		event, ok := document.(map[string]any)
		if !ok {
			t.Fatalf("not an event: %v", document)
		}
		events[event["decision_id"]] = event
	}
	if len(events) == 0 {
		t.Fatal("there are no decisions")
	}
	return events
}
