//go:build integration

package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/jsonsize"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/test/memlimit"
)

// startConfined gives the server the webhook's limit in the chart, also as GOMEMLIMIT.
func (w *webhookProcess) startConfined(path string) {
	const limit = 256 << 20
	w.Env = append(w.Env, fmt.Sprint("GOMEMLIMIT=", limit))
	memlimit.Confine(w.t, w.Cmd, limit)
	w.start()
	eventually(w.t, "the server answers", func() error { _, _, err := w.ask(path, `"operation": "DELETE"`); return err })
}

// flood sends one request many times at once, and again if it is told that the server is busy. Each answer must hold want.
func (w *webhookProcess) flood(t *testing.T, path, request string, atOnce int, want string) {
	t.Helper()
	var asking sync.WaitGroup
	for range atOnce {
		asking.Go(func() {
			status, answer, err := w.ask(path, request)
			for status == http.StatusTooManyRequests {
				status, answer, err = w.ask(path, request)
			}
			if err != nil || !strings.Contains(answer, want) {
				t.Errorf("got %d %.200s, %v; want %q", status, answer, err, want)
			}
		})
	}
	asking.Wait()
	peak := memlimit.PeakResident(t, w.Process.Pid) >> 20
	if t.Logf("%d kB, %d at once: peak %d MiB", len(request)/1000, atOnce, peak); peak >= 200 {
		t.Error("the peak should be under 200 MiB")
	}
}

func jsonList(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

// nestedArgs has a field at each level that the decision log erases.
func nestedArgs(key string, depth int) string {
	return strings.Repeat(`{"args":["0123456789abcdef"],"`+key+`":`, depth) + "1" + strings.Repeat("}", depth)
}

// envelope is how far below a limit an object stays, since the request around it counts too.
const envelope = 50

func TestWebhookMemory(t *testing.T) {
	// Every pod is denied, so that its decision is erased and logged before the answer.
	pod := func(spec string) string {
		return `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": {"kueue.x-k8s.io/podset-slice-size": "2"}}, "spec": ` + spec + `}`
	}
	manyEnv := pod(`{"containers": [{"name": "c", "env": ` + jsonList(`{"name":"VARIABLE","value":"v"}`, 40_000) + `}]}`)
	for name, tc := range map[string]struct {
		object, old string
		atOnce      int
		want        string
	}{
		"a dense list":               {object: pod(`{"x": ` + jsonList(`{"a":1}`, 370_000) + `}`), atOnce: 16, want: "limit of 100000 objects"},
		"deep nesting":               {object: pod(nestedArgs("a", 5000)), atOnce: 16, want: "limit of 200 levels"},
		"pods with many env":         {object: manyEnv, atOnce: 16, want: "tas-slice-pair"},
		"updates with many env":      {object: manyEnv, old: manyEnv, atOnce: 3, want: `"allowed":true`},
		"objects up to the limit":    {object: pod(`{"x": ` + jsonList(`{"a":"b","c":"d","e":"f"}`, jsonsize.MaxCollections-envelope) + `}`), atOnce: 3, want: "tas-slice-pair"},
		"containers up to the limit": {object: pod(`{"containers": ` + jsonList(`{}`, 4999) + `}`), atOnce: 32, want: "tas-slice-pair"},
		"too many containers":        {object: pod(`{"containers": ` + jsonList(`{}`, jsonsize.MaxCollections-envelope) + `}`), atOnce: 3, want: "limit of 5000 pod templates and containers"},
		"nesting up to the limit":    {object: pod(nestedArgs(strings.Repeat("k", 10_000), jsonsize.MaxDepth-envelope)), atOnce: 3, want: "tas-slice-pair"},
		"many of the largest bodies": {object: pod(`{"x": "` + strings.Repeat("a", 6<<20) + `"}`), atOnce: 12, want: "tas-slice-pair"},
	} {
		t.Run(name, func(t *testing.T) {
			webhook := newWebhook(t)
			webhook.startConfined("/validate")
			request := `"operation": "CREATE", "object": ` + tc.object
			if tc.old != "" {
				request = `"operation": "UPDATE", "object": ` + tc.object + `, "oldObject": ` + tc.old
			}
			webhook.flood(t, "/validate", request, tc.atOnce, tc.want)
		})
	}
}

// One guard takes all the cases, so each peak includes those before it.
func TestGuardMemory(t *testing.T) {
	client, err := kube.NewClient(kube.WithProtobuf(api.Config))
	must(t, err)
	_, err = client.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "guard-memory"}}, metav1.CreateOptions{})
	must(t, err)
	pods := client.Pods("guard-memory")
	large := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "large", Annotations: map[string]string{"a": strings.Repeat("x", 240_000)}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}},
	}
	for i := range 40_000 {
		large.Spec.Containers[0].Env = append(large.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("VARIABLE", i), Value: "v"})
	}
	_, err = pods.Create(t.Context(), large, metav1.CreateOptions{})
	must(t, err)
	defer func() { must(t, pods.Delete(context.WithoutCancel(t.Context()), large.Name, metav1.DeleteOptions{})) }()

	dir := t.TempDir()
	const rule = "# METADATA\n# custom: {at: {bind: deny}}\npackage topokeeper.rules.never\n\ndeny contains input.pod.name\n"
	must(t, os.WriteFile(filepath.Join(dir, "never.rego"), []byte(rule), 0o600))
	guard := newAdmissionServer(t, "guard", "--kubeconfig", api.Kubeconfig, "--policy-dir", dir)
	guard.Env = append(guard.Env, "KUBERNETES_NAMESPACE=") // It decides alone.
	const path = "/bind?timeout=30s"
	guard.startConfined(path)

	for _, tc := range []struct {
		name, metadata string
		atOnce         int
		want           string
	}{
		{"a dense list", `"x": ` + jsonList(`{"a":1}`, 370_000), 16, "limit of 100000 objects"},
		{"deep nesting", `"x": ` + nestedArgs("a", 5000), 16, "limit of 200 levels"},
		{"too large", `"x": "` + strings.Repeat("a", 8<<20) + `"`, 4, "limit of 7 MiB"},
		{"objects up to the limit", `"managedFields": ` + jsonList(`{"manager":"m"}`, jsonsize.MaxCollections-envelope), 4, "[never] large"},
		{"many of the largest bodies", `"annotations": {"a": "` + strings.Repeat("a", 6<<20) + `"}`, 12, "[never] large"},
		{"many bindings of a large pod", `"uid": ""`, 32, "[never] large"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			guard.flood(t, path, `"namespace": "guard-memory", "operation": "CREATE", "kind": {"version": "v1", "kind": "Binding"},
				"object": {"metadata": {"name": "large", `+tc.metadata+`}, "target": {"name": "n1"}}`, tc.atOnce, tc.want)
		})
	}
}
