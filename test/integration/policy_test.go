//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/process"
)

// awaitCommand runs a command against the node's state directory until it has the exit status, and its output matches the pattern.
func (r *rig) awaitCommand(status int, pattern string, args ...string) {
	r.t.Helper()
	eventually(r.t, strings.Join(args, " "), func() error {
		cmd := process.Command(binary, r.name, append(args, "--state-dir="+r.Path("state"))...)
		out, _ := cmd.CombinedOutput() // The status is checked.
		if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(pattern).Match(out) {
			return fmt.Errorf("want status %d and %q, got status %d and\n%s", status, pattern, cmd.ProcessState.ExitCode(), out)
		}
		return nil
	})
}

// reconfigure makes a change, and waits for it as the manual does.
func (r *rig) reconfigure(file, content string) {
	r.t.Helper()
	var before []struct{ Revision string }
	must(r.t, json.Unmarshal([]byte(r.cli("policy", "status", "-o=json")), &before))
	r.write(file, content)
	r.cli("policy", "status", "--wait", "--from="+before[0].Revision)
}

func TestARuleGoesFromADraftToEnforcement(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	old, good := badPod("old"), r.Pinned("good", 2)
	old.Labels["app"] = "old"
	old = r.admit(old)
	must(t, r.Runtime.Run(r.ctx, old))
	must(t, r.Runtime.Run(r.ctx, r.admit(good)))
	fresh := r.admit(badPod("fresh"))

	rule := nodeRule(`deny contains "remove the label bad" if { input.pod.labels.bad; input.container.type == "app" }`)
	must(t, os.Mkdir(r.Path("draft"), 0o755))
	r.write("draft/a.rego", rule)
	draft := "--policy-dir=" + r.Path("draft")
	r.awaitCommand(1, r.name+` +old +app +deny +a +remove the label bad\n2 judged: 1 deny`, "policy", "eval", draft, "--running")
	local := slices.DeleteFunc(r.Flags(), func(flag string) bool { return strings.HasPrefix(flag, "--state-dir") })
	out, _ := process.Command(binary, r.name, append([]string{"policy", "eval", draft, "--running", "--kubeconfig=" + r.Path("kubeconfig")}, local...)...).CombinedOutput()
	if !strings.Contains(string(out), "2 judged: 1 deny") {
		t.Errorf("without the agent:\n%s", out)
	}
	r.write("input.json", r.cli("policy", "eval", "--show-input", "old/app"))
	r.awaitCommand(1, "1 judged: 1 deny", "policy", "eval", draft, "--input="+r.Path("input.json"))

	staged := "rules: {a: {action: dryrun, scoped: [{nodeSelector: {pool: canary}, action: deny}]}}\n"
	r.reconfigure("config.yaml", staged)
	r.awaitCommand(0, `warning: .*config.yaml:1: unknown rule "a"`, "policy", "status")
	r.reconfigure("policies/a.rego", rule)
	must(t, r.create(fresh))
	r.awaitCommand(0, `fresh/app +dryrun `, "decisions", "--rule=a")
	node, err := r.api.Core.Nodes().Get(r.ctx, r.name, metav1.GetOptions{})
	must(t, err)
	node.Labels = map[string]string{"pool": "canary"}
	_, err = r.api.Core.Nodes().Update(r.ctx, node, metav1.UpdateOptions{})
	must(t, err)
	r.awaitDenialOf(old, "[a] remove the label bad")

	exception := "rules: {a: {action: deny}}\nexceptions: [{rule: a, namespaces: [%s], podSelector: {app: old}, reason: being moved, expires: %s}]"
	r.reconfigure("config.yaml", fmt.Sprintf(exception, r.name, "2999-01-01"))
	must(t, r.create(old))
	r.awaitDenialOf(fresh, "[a] remove the label bad")
	r.awaitCommand(0, `old/app +dryrun .*\(exception: being moved\)`, "decisions", "--pod=old")

	r.reconfigure("config.yaml", fmt.Sprintf(exception, r.name, "2020-01-01"))
	r.awaitDenialOf(old, "its exception expired at 2020-01-01")
	const expired = `config.yaml:2: the exception from rule a \(being moved\) expired`
	r.awaitCommand(0, expired, "policy", "status")
	eventually(t, "the log has the warning", func() error { return differ(true, regexp.MustCompile(expired).MatchString(r.agentLog())) })

	r.write("policies/a.rego", "package")
	r.awaitCommand(1, `refused: .*a.rego:1: `, "policy", "status", "--wait")
}
