package webhook

import (
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/policies"
)

// test/integration reads related objects from a real API server. This one gives the answers that it will not.
func TestAScaleWhoseParentCannotBeRead(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "forbidden":
			w.WriteHeader(http.StatusForbidden)
		case "silent":
			<-r.Context().Done()
		case "dense":
			_, _ = w.Write([]byte(`{"x": [` + strings.Repeat("{},", 20_000) + `{}]}`))
		}
	}))
	defer server.Close()
	options := testOptions(t, policies.Options{})
	var err error
	if options.Client, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(&rest.Config{Host: server.URL, QPS: -1})); err != nil {
		t.Fatal(err)
	}
	h := Handler(options)
	for name, want := range map[string]string{"forbidden": `"allowed":true`, "silent": "deadline exceeded", "dense": "limit of 12 MiB"} {
		body := review(t, "operation: UPDATE, subResource: scale, resource: {group: apps, version: v1, resource: deployments}, namespace: ml, name: "+name+
			", object: {kind: Scale, spec: {replicas: 9}}, oldObject: {kind: Scale}")
		// More requests than may read at once show that each gives up its turn.
		for range map[string]int{"silent": 1, "forbidden": concurrentReaders + 1, "dense": concurrentReaders + 1}[name] {
			if got := post(h, "/validate", body); !strings.Contains(got.Body.String(), want) {
				t.Errorf("%s: got %d %s, want %q", name, got.Code, got.Body, want)
			}
		}
	}
}
