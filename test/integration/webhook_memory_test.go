//go:build integration

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/topokeeper/topokeeper/internal/jsonsize"
	"github.com/topokeeper/topokeeper/test/memlimit"
)

// The chart's limit, which it also gives as GOMEMLIMIT.
const webhookMemoryLimit = 256 << 20

func TestWebhookMemory(t *testing.T) {
	// Every pod is denied, so that its decision is erased and logged before the answer.
	pod := func(spec string) string {
		return `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": {"kueue.x-k8s.io/podset-slice-size": "2"}}, "spec": ` + spec + `}`
	}
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	nested := func(key string, depth int) string {
		return strings.Repeat(`{"args":["0123456789abcdef"],"`+key+`":`, depth) + "1" + strings.Repeat("}", depth)
	}
	manyEnv := pod(`{"containers": [{"name": "c", "env": ` + list(`{"name":"VARIABLE","value":"v"}`, 40_000) + `}]}`)
	const almost = 50 // The envelope counts too.
	for name, tc := range map[string]struct {
		object, old string
		atOnce      int
		// want is in the answer that each request gets in the end.
		want string
	}{
		"a dense list":               {object: pod(`{"x": ` + list(`{"a":1}`, 370_000) + `}`), atOnce: 16, want: "limit of 100000 objects"},
		"deep nesting":               {object: pod(nested("a", 5000)), atOnce: 16, want: "limit of 200 levels"},
		"pods with many env":         {object: manyEnv, atOnce: 16, want: "tas-slice-pair"},
		"updates with many env":      {object: manyEnv, old: manyEnv, atOnce: 3, want: `"allowed":true`},
		"objects up to the limit":    {object: pod(`{"x": ` + list(`{"a":"b","c":"d","e":"f"}`, jsonsize.MaxCollections-almost) + `}`), atOnce: 3, want: "tas-slice-pair"},
		"containers up to the limit": {object: pod(`{"containers": ` + list(`{}`, 4999) + `}`), atOnce: 32, want: "tas-slice-pair"},
		"too many containers":        {object: pod(`{"containers": ` + list(`{}`, jsonsize.MaxCollections-almost) + `}`), atOnce: 3, want: "limit of 5000 pod templates and containers"},
		"nesting up to the limit":    {object: pod(nested(strings.Repeat("k", 10_000), jsonsize.MaxDepth-almost)), atOnce: 3, want: "tas-slice-pair"},
		"many of the largest bodies": {object: pod(`{"x": "` + strings.Repeat("a", 6<<20) + `"}`), atOnce: 24, want: "tas-slice-pair"},
	} {
		t.Run(name, func(t *testing.T) {
			webhook := newWebhook(t)
			webhook.Env = append(webhook.Env, fmt.Sprint("GOMEMLIMIT=", webhookMemoryLimit))
			memlimit.Confine(t, webhook.Cmd, webhookMemoryLimit)
			webhook.start()
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(webhook.certPEM)
			client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
			ask := func(request string) (status int, answer string, err error) {
				body := `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u", "namespace": "ml", ` + request + `}}`
				response, err := client.Post("https://"+webhook.address+"/validate", "application/json", strings.NewReader(body))
				if err != nil {
					return 0, "", err
				}
				defer response.Body.Close()
				data, err := io.ReadAll(response.Body)
				return response.StatusCode, string(data), err
			}
			eventually(t, "the webhook answers", func() error { _, _, err := ask(`"operation": "DELETE"`); return err })

			request := `"operation": "CREATE", "object": ` + tc.object
			if tc.old != "" {
				request = `"operation": "UPDATE", "object": ` + tc.object + `, "oldObject": ` + tc.old
			}
			var asking sync.WaitGroup
			for range tc.atOnce {
				asking.Go(func() {
					status, answer, err := ask(request)
					for status == http.StatusTooManyRequests {
						status, answer, err = ask(request)
					}
					if err != nil || !strings.Contains(answer, tc.want) {
						t.Errorf("got %d %.200s, %v; want %q", status, answer, err, tc.want)
					}
				})
			}
			asking.Wait()
			peak := memlimit.PeakResident(t, webhook.Process.Pid) >> 20
			if t.Logf("%d kB, %d at once: peak %d MiB", len(request)/1000, tc.atOnce, peak); peak >= 200 {
				t.Error("the peak should be under 200 MiB")
			}
		})
	}
}
