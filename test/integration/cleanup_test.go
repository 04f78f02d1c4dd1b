//go:build integration

package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

// cleanupCluster has a server of its own, as cleanup and the search for agents see the whole cluster.
type cleanupCluster struct {
	*apiserver.Server
	t *testing.T
}

var daemonSetResource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}

func objectFromYAML(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	var object unstructured.Unstructured
	must(t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &object))
	return &object
}

// write applies a node's object. The zone's name stands for its content.
func (c cleanupCluster) write(node, manager, zone string) {
	c.t.Helper()
	object := objectFromYAML(c.t, `{apiVersion: topology.node.k8s.io/v1alpha2, kind: NodeResourceTopology, metadata: {name: %s}, zones: [{name: %s, type: Node}]}`, node, zone)
	if manager == "topokeeper" {
		object.SetLabels(map[string]string{"app.kubernetes.io/managed-by": manager})
	}
	_, err := c.NRTs().Apply(c.t.Context(), node, object, metav1.ApplyOptions{FieldManager: manager, Force: true})
	must(c.t, err)
}

// install creates a DaemonSet and its running pod, both named after the node.
func (c cleanupCluster) install(namespace, node string) {
	c.t.Helper()
	set, err := c.Dynamic.Resource(daemonSetResource).Namespace(namespace).Create(c.t.Context(), objectFromYAML(c.t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: agent, image: agent}]}}}}`, node), metav1.CreateOptions{})
	must(c.t, err)
	_, err = c.Core.Pods(namespace).Create(c.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: node, Labels: map[string]string{"app.kubernetes.io/name": "topokeeper", "app.kubernetes.io/component": "agent"},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "agent", Image: "agent"}}},
	}, metav1.CreateOptions{})
	must(c.t, err)
}

// start runs a command. The function that it returns waits for its outputs and exit status.
func (c cleanupCluster) start(args ...string) func() (stdout, stderr string, status int) {
	var out, errOut bytes.Buffer
	cmd := process.Command(binary, "", append(args, "--kubeconfig", c.Kubeconfig)...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	must(c.t, cmd.Start())
	return func() (string, string, int) {
		_ = cmd.Wait() // The status says the same.
		return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
	}
}

func (c cleanupCluster) expect(wait func() (string, string, int), wantStatus int, want map[string]string, wantStored ...string) {
	c.t.Helper()
	stdout, stderr, status := wait()
	var outcomes []struct{ Node, Result string }
	if err := json.Unmarshal([]byte(stdout), &outcomes); err != nil {
		c.t.Fatalf("%v\n%s", err, stderr)
	}
	got := map[string]string{}
	for _, outcome := range outcomes {
		got[outcome.Node] = outcome.Result
	}
	list, err := c.NRTs().List(c.t.Context(), metav1.ListOptions{})
	must(c.t, err)
	var stored []string
	for _, object := range list.Items {
		stored = append(stored, object.GetName())
	}
	if diff := cmp.Diff([]any{wantStatus, want, wantStored}, []any{status, got, stored}); diff != "" {
		c.t.Fatalf("status, results and stored objects (-want +got):\n%s\n%s%s", diff, stdout, stderr)
	}
}

func TestCleanup(t *testing.T) {
	server, err := apiserver.Start(t.Context())
	must(t, err)
	defer server.Close()
	c, ctx := cleanupCluster{server, t}, t.Context()
	cleanup := func(flags ...string) func() (string, string, int) {
		return c.start(append([]string{"cleanup", "-o", "json"}, flags...)...)
	}
	if stdout, stderr, status := cleanup()(); stdout != "[]\n" || status != 0 {
		t.Errorf("with no CRD, status %d and %s%s", status, stdout, stderr)
	}
	must(t, c.InstallCRD(ctx))

	c.write("foreign", "nfd", "theirs")
	c.write("from-nfd", "nfd", "theirs")
	for _, node := range []string{"back-to-nfd", "chosen", "from-nfd", "installed", "stopping"} {
		c.write(node, "topokeeper", "ours")
	}
	c.write("back-to-nfd", "nfd", "theirs")
	c.install("default", "installed")
	c.install("default", "stopping")
	// With no garbage collector, its pod is left as it is just after an uninstall.
	must(t, c.Dynamic.Resource(daemonSetResource).Namespace("default").Delete(ctx, "stopping", metav1.DeleteOptions{}))

	c.expect(cleanup("--dry-run"), 0,
		map[string]string{"back-to-nfd": "kept", "chosen": "would delete", "from-nfd": "would delete", "installed": "kept", "stopping": "would delete"},
		"back-to-nfd", "chosen", "foreign", "from-nfd", "installed", "stopping")
	c.expect(cleanup("--node", "chosen,foreign,stopping", "--wait", "0"), 1,
		map[string]string{"chosen": "deleted", "stopping": "left"},
		"back-to-nfd", "foreign", "from-nfd", "installed", "stopping")

	must(t, c.Core.Pods("default").Delete(ctx, "stopping", *metav1.NewDeleteOptions(600)))
	c.write("hosted", "topokeeper", "ours")
	waiting := cleanup()
	eventually(t, "the first pass", func() error {
		if _, err := c.NRT(ctx, "hosted"); err == nil {
			return errors.New("hosted is still there")
		}
		return nil
	})
	_, err = c.NRT(ctx, "stopping")
	must(t, err)
	// One agent writes as it stops. Another is no pod, and puts its object back.
	c.write("stopping", "topokeeper", "last-words")
	c.write("hosted", "topokeeper", "ours")
	must(t, c.DeletePod(ctx, "default", "stopping"))
	c.expect(waiting, 1,
		map[string]string{"back-to-nfd": "kept", "from-nfd": "deleted", "hosted": "left", "installed": "kept", "stopping": "deleted"},
		"back-to-nfd", "foreign", "hosted", "installed")
	c.expect(cleanup(), 0, map[string]string{"back-to-nfd": "kept", "hosted": "deleted", "installed": "kept"}, "back-to-nfd", "foreign", "installed")

	t.Run("nodes that cannot be asked are named", func(t *testing.T) {
		c := cleanupCluster{server, t}
		c.install("default", "twice")
		c.install("kube-public", "twice")
		for flags, wants := range map[string][]string{
			"":                              {"installed did not answer: its agent is Pending", "both default/twice and kube-public/twice|both kube-public/twice and default/twice"},
			"--agent-namespace kube-public": {"twice did not answer: its agent is Pending"},
			"--agent-namespace kube-system": {"no pod has the labels"},
			"--node absent":                 {"absent did not answer: no agent is on this node"},
			"-l no=such":                    {`no node matches "no=such"`},
		} {
			_, stderr, status := c.start(strings.Fields("decisions " + flags)...)()
			for _, want := range wants {
				if status != 2 || !regexp.MustCompile(want).MatchString(stderr) {
					t.Errorf("%q gave status %d and %q, want %q", flags, status, stderr, want)
				}
			}
		}
	})
}
