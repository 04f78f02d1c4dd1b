package kubelet

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

const restrictedFile = "kind: KubeletConfiguration\ntopologyManagerPolicy: restricted # why\n"

func summary(config Config, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprintln(config.TopologyPolicy, config.TopologyScope, config.CPUPolicy, config.MemoryPolicy, config.Reconcile.Duration, config.TopologyOptions, config.Note)
}

func TestConfigFile(t *testing.T) {
	const defaults = "restricted container none None 10s map[]"
	for name, tc := range map[string]struct{ content, want string }{
		"gets the kubelet's defaults": {restrictedFile, defaults},
		"as Windows saves it":         {"\xef\xbb\xbf" + strings.ReplaceAll(restrictedFile, "\n", "\r\n"), defaults},
		"among other documents":       {"---\n# nothing\n---\nkind: ClusterConfiguration\n---\n" + restrictedFile, defaults},
		"as JSON":                     {`{"kind":"KubeletConfiguration","topologyManagerPolicy":"restricted"}`, defaults},
		"saved from configz":          {`{"kubeletconfig":{"topologyManagerPolicy":"restricted"}}`, defaults},
		"a kubeconfig":                {"kind: Config\n", "kubelet.conf: it holds no KubeletConfiguration; set --kubelet-config-uri"},
		"a misspelled policy":         {"kind: KubeletConfiguration\ntopologyManagerScope: Pod\n", `kubelet.conf: topologyManagerScope is "Pod", not one of`},
	} {
		t.Run(name, func(t *testing.T) {
			source := ConfigSource{URI: "file://" + dirWith(t, map[string]string{"kubelet.conf": tc.content}) + "/kubelet.conf"}
			if got := summary(source.read(t.Context(), false)); !strings.Contains(got, tc.want) {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestConfigDropIns(t *testing.T) {
	source := ConfigSource{URI: "file://" + dirWith(t, map[string]string{
		"00-defaults.conf":  restrictedFile + "topologyManagerPolicyOptions: {a: '1'}\n",
		"10-cli/20-my.conf": "kind: KubeletConfiguration\ntopologyManagerPolicy: best-effort\ntopologyManagerPolicyOptions: {b: '2'}\n",
		"99-old.conf.bak":   "{",
	})}
	if got, want := summary(source.read(t.Context(), false)), "best-effort container none None 10s map[a:1 b:2]"; !strings.HasPrefix(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestConfigz(t *testing.T) {
	var status, requests atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.Header.Get("Authorization") != "Bearer t0ken" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.WriteHeader(int(status.Load()))
		fmt.Fprint(w, `{"kubeletconfig":{"topologyManagerPolicy":"single-numa-node"}}`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	for name, tc := range map[string]struct {
		ca, pinned       string
		insecure, insist bool
		status           int
		want             string
	}{
		"signed by the cluster's CA":         {ca: certificate, status: 200, want: "single-numa-node"},
		"pinned":                             {pinned: certificate, status: 200, want: "single-numa-node"},
		"neither":                            {want: "restricted .* its certificate is not pki/kubelet.crt"},
		"neither, with an insecure cluster":  {insecure: true, want: "restricted .* its certificate is not pki/kubelet.crt"},
		"refused, as before 1.33":            {pinned: certificate, status: 403, insist: true, want: "restricted .* 403 Forbidden"},
		"failing, when it has never worked":  {pinned: certificate, status: 500, want: "restricted .* 500"},
		"failing, when it has worked before": {pinned: certificate, status: 500, insist: true, want: "error: .* 500"},
	} {
		t.Run(name, func(t *testing.T) {
			status.Store(int64(tc.status))
			requests.Store(0)
			source := ConfigSource{
				URI: server.URL + "/configz", Node: "n", Dir: dirWith(t, map[string]string{"config.yaml": restrictedFile, "pki/kubelet.crt": tc.pinned}),
				Cluster: &rest.Config{BearerToken: "t0ken", TLSClientConfig: rest.TLSClientConfig{CAData: []byte(tc.ca), Insecure: tc.insecure}},
			}
			got := summary(source.read(t.Context(), tc.insist))
			if start, rest, _ := strings.Cut(tc.want, " .* "); !strings.HasPrefix(got, start) || !strings.Contains(got, rest) || strings.Contains(got, "t0ken") {
				t.Errorf("got %s, want %s", got, tc.want)
			}
			if tc.status == 0 && requests.Load() > 0 {
				t.Error("the token went to a server that was not verified")
			}
		})
	}
}

func TestConfigURIMustNotSendTheTokenInTheClear(t *testing.T) {
	if source := (ConfigSource{URI: "http://127.0.0.1:10255/configz"}); source.check() == nil {
		t.Error("http was accepted")
	}
}
