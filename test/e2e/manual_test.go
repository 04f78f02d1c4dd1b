//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// codeBlock matches one in the manual, with its language and its text.
var codeBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```")

// Each sh block runs once. One that is followed by a text block is repeated until its output holds those lines.
func TestGettingStarted(t *testing.T) {
	t.Cleanup(func() {
		kubectl(t, "delete", "namespace", "demo", "--ignore-not-found")
		must(t, install())
	})
	uninstall(t)
	kubectl(t, "delete", "namespace/"+release, "crd/"+nrtResource.GroupResource().String())
	onNode(t, "ctr -n k8s.io images tag --local --force "+busybox+" registry.k8s.io/pause:3.10")
	root, err := filepath.Abs(repoRoot)
	must(t, err)
	dir := t.TempDir()
	must(t, os.Symlink(root+"/deploy", dir+"/deploy"))
	shell := func(script string) (string, error) {
		return run("", "sh", "-ec", fmt.Sprintf("cd %s; PATH=%s/bin:$PATH\n%s", dir, root, script))
	}

	inLab := strings.NewReplacer("registry.example.com/", "localhost/", "image.tag=v1", "image.tag=dev,policyTimeout=1500ms", "worker-1", nodeName)
	blocks := codeBlock.FindAllStringSubmatch(inLab.Replace(readFile(t, repoRoot+"/docs/getting-started.md")), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no commands")
	}
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for i, block := range blocks {
		if block[1] != "sh" {
			continue
		}
		t.Log(block[2])
		if i+1 == len(blocks) || blocks[i+1][1] != "text" {
			_, err := shell(block[2])
			must(t, err)
			continue
		}
		eventually(t, "the output that the page shows", func() error {
			out, err := shell(block[2])
			for line := range strings.Lines(blocks[i+1][2]) {
				if err == nil && !strings.Contains(oneLine(out), oneLine(line)) {
					err = fmt.Errorf("%q is missing from:\n%s", line, out)
				}
			}
			if err == nil {
				t.Log(out)
			}
			return err
		})
	}
}

// It takes the rule, its test and the values from policy.md, and follows that page's five steps.
func TestFromADraftToEnforcement(t *testing.T) {
	blocks := map[string][]string{}
	for _, block := range codeBlock.FindAllStringSubmatch(strings.ReplaceAll(readFile(t, repoRoot+"/docs/policy.md"), "nvidia.com/gpu", labGPU), -1) {
		blocks[block[1]] = append(blocks[block[1]], block[2])
	}
	dir := t.TempDir()
	rule, values := filepath.Join(dir, "gpu_pinned.rego"), filepath.Join(t.TempDir(), "values.yaml")
	must(t, os.WriteFile(rule, []byte(blocks["rego"][0]), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "gpu_pinned_test.rego"), []byte(blocks["rego"][1]), 0o644))
	revision := func() string {
		var status []struct{ Revision string }
		must(t, json.Unmarshal([]byte(topokeeper(t, "policy", "status", "-o", "json")), &status))
		return status[0].Revision
	}
	original := revision()
	t.Cleanup(func() {
		kubectl(t, "label", "node", nodeName, "pool-")
		must(t, install())
		eventually(t, "the rule to go", func() error {
			if now := revision(); now != original {
				return fmt.Errorf("the revision is %s, and was %s", now, original)
			}
			return nil
		})
	})
	startDevicePlugin(t)
	apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: ml}}")
	kubectl(t, "--namespace", "ml", "wait", "--for=create", "serviceaccount/default")
	gpuPod := func(name, app string) *corev1.Pod {
		container := shared("main")
		container.Resources.Limits = corev1.ResourceList{}
		pod := newPod(name, withGPUs(container, 1))
		pod.Namespace, pod.Labels = "ml", map[string]string{"app": app}
		return pod
	}
	deploy := func(text string, flags ...string) {
		t.Helper()
		before := revision()
		must(t, os.WriteFile(values, []byte(text), 0o644))
		helm(t, append([]string{"upgrade", release, chartDir, "--reuse-values", "--force-conflicts", "-f", values}, flags...)...)
		topokeeper(t, "policy", "status", "--wait", "--from", before)
	}
	awaitFinding := func(pod *corev1.Pod, action, text string) {
		t.Helper()
		eventually(t, "the decision on pod "+pod.Name, func() error {
			out, err := run("", cli, "decisions", "--rule", "gpu-pinned", "--at", "node", "--action", action, "--pod", pod.Name, "-o", "json")
			if err == nil && !strings.Contains(out, text) {
				err = fmt.Errorf("the log has:\n%s", out)
			}
			return err
		})
	}
	const message = "it has a GPU but runs in the shared pool"

	t.Log("test the rule, and try it on what runs")
	topokeeper(t, "policy", "test", "--strict", dir)
	startPod(t, gpuPod("veteran", "notebook"))
	eventually(t, "policy eval to list the pod", func() error {
		out, err := run("", cli, "policy", "eval", "--policy-dir", dir, "--running")
		if err == nil || !regexp.MustCompile(`ml +veteran +main +deny +gpu-pinned +`+message).MatchString(out) {
			return fmt.Errorf("it printed:\n%s%w", out, err)
		}
		return nil
	})

	t.Log("stage it")
	deploy(blocks["yaml"][0], "--set-file", `policies.gpu_pinned\.rego=`+rule)
	awaitFinding(startPod(t, gpuPod("outside-the-pool", "train")), "dryrun", message)
	kubectl(t, "label", "node", nodeName, "pool=canary")
	denied := createPod(t, gpuPod("in-the-pool", "notebook"))
	awaitEvent(t, denied, message)

	t.Log("grant an exception, which lets the waiting pod start")
	deploy(blocks["yaml"][1])
	awaitFinding(awaitPod(t, denied, corev1.PodRunning), "dryrun", "being resized")

	t.Log("enforce it")
	kubectl(t, "label", "node", nodeName, "pool-")
	deploy("config: {rules: {gpu-pinned: {action: deny}}}")
	excepted, refused := createPod(t, gpuPod("excepted", "notebook")), createPod(t, gpuPod("refused", "train"))
	awaitEvent(t, refused, message)
	awaitFinding(refused, "deny", message)
	awaitPod(t, excepted, corev1.PodRunning)
}
