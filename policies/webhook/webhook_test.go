package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/internal/admission"
	"github.com/topokeeper/topokeeper/policies"
)

func testOptions(t testing.TB, engineOptions policies.Options) Options {
	t.Helper()
	engineOptions.Namespace, engineOptions.Timeout = "topokeeper", time.Minute
	engine, err := policies.Load(t.Context(), engineOptions)
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := policies.NewCluster("1.35", "")
	if err != nil {
		t.Fatal(err)
	}
	return Options{Engine: engine, Cluster: cluster}
}

// review wraps the fields of a request, which are in YAML's flow style.
func review(t testing.TB, fields string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(`{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {uid: u1, ` + fields + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func post(h http.Handler, path string, body []byte) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)))
	return w
}

// job has six pods.
func job(sliceSize string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: train, labels: {kueue.x-k8s.io/queue-name: q}}, spec: {parallelism: 6, template: {
		metadata: {annotations: {kueue.x-k8s.io/podset-slice-required-topology: rack, kueue.x-k8s.io/podset-slice-size: "` + sliceSize + `"}},
		spec: {containers: [{name: main, image: train, env: [{name: TOKEN, value: hunter2}], resources: {limits: {cpu: "4"}}}]}}}}`
}

const claim = `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu},
	spec: {devices: {requests: [{name: a, exactly: {deviceClassName: c, tolerations: [{key: ecc, effect: NoSchedule}]}}]}}}`

func TestAnswers(t *testing.T) {
	dir := t.TempDir()
	rule := "package topokeeper.rules.echo\nwarn contains input.object.data.text\n"
	if err := os.WriteFile(filepath.Join(dir, "echo.rego"), []byte(rule), 0o600); err != nil {
		t.Fatal(err)
	}
	h := Handler(testOptions(t, policies.Options{PolicyDir: dir}))
	const size = "spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-size]: "
	const exceeds = "[tas-slice-exceeds-count] " + size + "slice size 8 exceeds the pod count 6; lower the size or run more pods"
	const dropped = "[dra-tolerations-dropped] spec.devices.requests[0].exactly.tolerations: the API server drops them as DRADeviceTaints is off; enable the gate or remove them"
	for name, tc := range map[string]struct{ path, request, denial, warning string }{
		"good":                  {"/validate", "operation: CREATE, object: " + job("3"), "", ""},
		"bad":                   {"/validate", "operation: CREATE, namespace: ml, object: " + job("8"), exceeds, ""},
		"bad in kube-system":    {"/validate", "operation: CREATE, namespace: kube-system, object: " + job("8"), "", exceeds},
		"bad in our namespace":  {"/validate", "operation: CREATE, namespace: topokeeper, object: " + job("8"), "", exceeds},
		"was bad already":       {"/validate", "operation: UPDATE, object: " + job("8") + ", oldObject: " + job("8"), "", ""},
		"becomes bad":           {"/validate", "operation: UPDATE, object: " + job("8") + ", oldObject: " + job("4"), exceeds, ""},
		"deleted":               {"/validate", "operation: DELETE, object: null, oldObject: " + job("8"), "", ""},
		"newline in a message":  {"/validate", `operation: CREATE, object: {data: {text: "a\nb"}}`, "", `[echo] a\nb`},
		"dropped":               {"/mutate", "operation: CREATE, object: " + claim, "", dropped},
		"dropped is said once":  {"/validate", "operation: CREATE, object: " + claim, "", ""},
		"the rest is said once": {"/mutate", "operation: CREATE, object: " + job("8"), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			want := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Response: &admissionv1.AdmissionResponse{UID: "u1", Allowed: tc.denial == ""}}
			if tc.denial != "" {
				want.Response.Result = &metav1.Status{Code: 403, Reason: "Forbidden", Message: tc.denial}
			}
			if tc.warning != "" {
				want.Response.Warnings = []string{tc.warning}
			}
			var got admissionv1.AdmissionReview
			if err := json.Unmarshal(post(h, tc.path, review(t, tc.request)).Body.Bytes(), &got); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestLogsDenialsButNoDryRunsOrSecrets(t *testing.T) {
	options := testOptions(t, policies.Options{})
	options.Log = policies.OpenLog(policies.LogOptions{Dir: t.TempDir()})
	h := Handler(options)
	post(h, "/validate", review(t, "operation: CREATE, namespace: dry, dryRun: true, object: "+job("8")))
	post(h, "/mutate", review(t, "operation: CREATE, namespace: silent, object: "+job("8")))
	post(h, "/validate", review(t, "operation: CREATE, namespace: ml, object: "+job("8")))
	if err := options.Log.Close(); err != nil {
		t.Fatal(err)
	}
	page, err := options.Log.Query(t.Context(), policies.Filter{})
	if err != nil || len(page.Events) != 1 {
		t.Fatalf("got %d events and %v, want one", len(page.Events), err)
	}
	if event := page.Events[0]; event.Labels[policies.LabelNamespace] != "ml" || bytes.Contains(event.Input, []byte("hunter2")) {
		t.Errorf("got labels %v and input %s", event.Labels, event.Input)
	}
}

func TestRefusesBadRequests(t *testing.T) {
	h := Handler(testOptions(t, policies.Options{}))
	good := string(review(t, "operation: CREATE, object: {a: HERE}"))
	for name, tc := range map[string]struct {
		body string
		want int
	}{
		"at the limit":   {good + strings.Repeat(" ", admission.MaxRequestBytes-len(good)), http.StatusOK},
		"past the limit": {good + strings.Repeat(" ", admission.MaxRequestBytes-len(good)+1), http.StatusRequestEntityTooLarge},
		"too deep":       {strings.Replace(good, `"HERE"`, strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000), 1), http.StatusBadRequest},
		"too dense":      {strings.Replace(good, `"HERE"`, "["+strings.Repeat(`{"a":1},`, 370_000)+"1]", 1), http.StatusBadRequest},
		"not an object":  {string(review(t, "operation: CREATE, object: [1]")), http.StatusBadRequest},
		"v1beta1":        {strings.Replace(good, "/v1", "/v1beta1", 1), http.StatusBadRequest},
		"no request":     {`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`, http.StatusBadRequest},
		"empty":          {"", http.StatusBadRequest},
	} {
		if got := post(h, "/validate", []byte(tc.body)); got.Code != tc.want {
			t.Errorf("%s: got %d %s, want %d", name, got.Code, got.Body, tc.want)
		}
	}
}

func TestEachFindingIsCountedOnce(t *testing.T) {
	registry := prometheus.NewRegistry()
	h := Handler(testOptions(t, policies.Options{Metrics: registry}))
	// One finding belongs to each path.
	body := review(t, "operation: CREATE, object: "+strings.Replace(claim, "{deviceClassName: c,", "{deviceClassName: c, selectors: [{cel: {expression: \"device.attributes['resource.k8s.io'].x\"}}],", 1))
	post(h, "/mutate", body)
	post(h, "/validate", body)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if n := metric.GetCounter().GetValue(); family.GetName() == "topokeeper_policy_findings_total" && label.GetName() == "rule" && n > 0 {
					got[label.GetValue()] += n
				}
			}
		}
	}
	if diff := cmp.Diff(map[string]float64{"dra-tolerations-dropped": 1, "dra-unknown-attribute": 1}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnswersDoctorsProbe(t *testing.T) {
	h := Handler(testOptions(t, policies.Options{}))
	for dryRun, want := range map[string]bool{"true": true, "false": false} {
		body := review(t, "operation: CREATE, dryRun: "+dryRun+", object: {apiVersion: v1, kind: Pod, metadata: {annotations: {"+probeAnnotation+": x}}}")
		if got := post(h, "/validate", body).Body.String(); strings.Contains(got, "answers the probe "+probeAnnotation) != want {
			t.Errorf("dryRun %s: got %s", dryRun, got)
		}
	}
}

func TestNamesAMissingEngine(t *testing.T) {
	got := post(Handler(Options{}), "/validate", review(t, "operation: CREATE, object: "+job("3")))
	if got.Code != http.StatusInternalServerError || !strings.Contains(got.Body.String(), "Options.Engine") {
		t.Errorf("got %d %s", got.Code, got.Body)
	}
}

func TestRefusesWhatItHasNoRoomFor(t *testing.T) {
	options := testOptions(t, policies.Options{})
	entered, release := make(chan struct{}, 3), make(chan struct{})
	options.Topologies = func([]policies.PodSet) []map[string]any {
		entered <- struct{}{}
		<-release
		return nil
	}
	h := Handler(options)
	large := append(review(t, "operation: CREATE, object: "+job("3")), bytes.Repeat([]byte(" "), 4<<20)...)
	first := make(chan int)
	go func() { first <- post(h, "/validate", large).Code }()
	<-entered
	if got := post(h, "/validate", review(t, "operation: DELETE")).Code; got != http.StatusOK {
		t.Errorf("a small request beside a large one got %d", got)
	}
	if got := post(h, "/validate", large).Code; got != http.StatusTooManyRequests {
		t.Errorf("a second large request got %d", got)
	}
	close(release)
	if first, next := <-first, post(h, "/validate", large).Code; first != http.StatusOK || next != http.StatusOK {
		t.Errorf("the first large request got %d, and one after it %d", first, next)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(review(f, "operation: UPDATE, object: "+job("8")+", oldObject: "+job("4")))
	f.Add(review(f, "operation: CREATE, namespace: a, object: "+claim))
	h := Handler(testOptions(f, policies.Options{}))
	f.Fuzz(func(t *testing.T, body []byte) {
		w := post(h, "/validate", body)
		if w.Code == http.StatusBadRequest {
			return
		}
		var got admissionv1.AdmissionReview
		if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil || got.Response == nil || got.Response.Patch != nil {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	})
}

// BenchmarkWebhook sends 200 requests a second over TLS, whether or not the last has been answered, with the
// decision log on disk. Of ten Jobs one is denied and one warned of. Give it time: -benchtime 2000x.
func BenchmarkWebhook(b *testing.B) {
	options := testOptions(b, policies.Options{})
	options.Log = policies.OpenLog(policies.LogOptions{Dir: b.TempDir()})
	defer options.Log.Close()
	server := httptest.NewUnstartedServer(Handler(options))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	var bodies [][]byte
	for _, size := range "8433333333" {
		bodies = append(bodies, review(b, "operation: CREATE, namespace: ml, object: "+job(string(size))))
	}
	ask := func(body []byte) {
		response, err := server.Client().Post(server.URL+"/validate", "application/json", bytes.NewReader(body))
		if err != nil {
			b.Error(err)
			return
		}
		defer response.Body.Close()
		if answer, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
			b.Error(response.Status, string(answer), err)
		}
	}
	ask(bodies[0]) // The API server keeps its connection.

	took := make([]time.Duration, b.N)
	ticks := time.Tick(time.Second / 200)
	var asking sync.WaitGroup
	b.ResetTimer()
	for i := range b.N {
		due := <-ticks
		asking.Go(func() {
			ask(bodies[i%len(bodies)])
			took[i] = time.Since(due)
		})
	}
	asking.Wait()
	slices.Sort(took)
	for _, percent := range []int{50, 99} {
		b.ReportMetric(took[b.N*percent/100].Seconds()*1000, fmt.Sprintf("p%d-ms", percent))
	}
}
