//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const needsOwnerRule = `package topokeeper.rules.needs_owner

deny contains sprintf("pod %s names no owner", [input.pod.name]) if input.pod.labels.owner == "nobody"
`

func TestDenialIsFoundAfterTheAgentWasKilled(t *testing.T) {
	startPod(t, newPod("owned", shared("main")))
	revision := func() string {
		page, _ := agentGet("/metrics") // An agent that does not answer has no revision.
		_, rest, _ := strings.Cut(page, "\ntopokeeper_policy_info{")
		value, _, _ := strings.Cut(rest, "}")
		return value
	}
	awaitAgent(t)
	before := revision()
	setPolicies(t, map[string]string{"needs_owner.rego": needsOwnerRule})
	eventually(t, "the rule to be loaded", func() error {
		if now := revision(); now == before || now == "" {
			return fmt.Errorf("the revision is %q", now)
		}
		return nil
	})

	followed, err := os.Create(filepath.Join(t.TempDir(), "followed"))
	must(t, err)
	defer followed.Close()
	follower := exec.CommandContext(t.Context(), cli, "decisions", "-n", podNamespace, "-f")
	follower.Stdout = followed
	must(t, follower.Start())
	t.Cleanup(func() { _ = follower.Wait() })
	awaitFollowed := func(text string) {
		eventually(t, "decisions -f to print "+text, func() error {
			out, err := os.ReadFile(followed.Name())
			if err == nil && !strings.Contains(string(out), text) {
				err = fmt.Errorf("it printed:\n%s", out)
			}
			return err
		})
	}
	awaitFollowed("default/owned/main")

	pod := newPod("orphan", shared("main"))
	pod.Labels = map[string]string{"owner": "nobody"}
	pod = createPod(t, pod)
	awaitEvent(t, pod, "pod orphan names no owner")
	awaitEvent(t, pod, "needs-owner")
	// Once the pod is gone, no retry can put the denial back in the log after the kill.
	deletePod(t, pod)
	killAgent(t)
	awaitAgent(t)

	var event struct {
		ID     string `json:"decision_id"`
		Labels struct{ Node string }
		Input  struct{ Pod struct{ UID string } }
	}
	line := topokeeper(t, "decisions", "-n", podNamespace, "--pod", "orphan", "--rule", "needs-owner", "--action", "deny", "--since", "1h", "--limit", "1", "-o", "json")
	must(t, json.Unmarshal([]byte(line), &event))
	if event.Labels.Node != nodeName || event.Input.Pod.UID != string(pod.UID) {
		t.Errorf("the denial is %s", line)
	}
	if whole := topokeeper(t, "decisions", event.ID, "--node", nodeName); !strings.Contains(whole, "message: pod orphan names no owner") {
		t.Errorf("the whole decision is:\n%s", whole)
	}

	// With no rules of our own the orphan would have started, and nothing else would change.
	replayed := topokeeper(t, "decisions", "replay", "--policy-dir", t.TempDir(), "-n", podNamespace, "-l", "kubernetes.io/hostname="+nodeName)
	if !strings.Contains(replayed, "-deny [needs-owner]") || strings.Contains(replayed, "default/owned") {
		t.Errorf("the replay is:\n%s", replayed)
	}

	startPod(t, newPod("after-the-kill", shared("main")))
	awaitFollowed("default/orphan/main")
	awaitFollowed("default/after-the-kill/main")
}

func TestDecisionsNamesPeersThatDoNotAnswer(t *testing.T) {
	deaf := newPod("deaf", shared("main"))
	deaf.Labels = map[string]string{"app.kubernetes.io/name": "topokeeper", "app.kubernetes.io/component": "webhook"}
	startPod(t, deaf)
	for want, flags := range map[string][]string{
		"check that the pod runs with --query-listen":        nil,
		"elsewhere did not answer: no agent is on this node": {"--node", "elsewhere," + nodeName},
	} {
		out, err := run("", cli, append([]string{"decisions", "--pod", "deaf"}, flags...)...)
		if !strings.Contains(out, "default/deaf/main") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want the agent's decisions and %q; got:\n%s%v", want, out, err)
		}
	}
}
