package kubelet

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/nrt"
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
		"indented with a tab":         {restrictedFile + "featureGates:\n\tA: true\n", " tab"},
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

func TestDropInsAreMergedOverTheMainFile(t *testing.T) {
	const kind = "kind: KubeletConfiguration\n"
	for name, tc := range map[string]struct{ dropIn, want string }{
		"a value is replaced":                {kind + "cpuManagerPolicy: none", "restricted pod none None 10s map[a:1]"},
		"a map is merged":                    {kind + "topologyManagerPolicyOptions: {b: '2'}", "restricted pod static None 10s map[a:1 b:2]"},
		"null brings the default back":       {kind + "topologyManagerScope: null", "restricted container static None 10s map[a:1]"},
		"null removes a key of a map":        {kind + "topologyManagerPolicyOptions: {a: null}", "restricted pod static None 10s map[]"},
		"a key in the wrong case is ignored": {kind + "CPUManagerPolicy: none", "restricted pod static None 10s map[a:1]"},
		"a broken one is named":              {"{", "config.json.d/40-user.conf: "},
	} {
		t.Run(name, func(t *testing.T) {
			dir := dirWith(t, map[string]string{
				"config.json":                restrictedFile + "topologyManagerScope: pod\ncpuManagerPolicy: static\ntopologyManagerPolicyOptions: {a: '1'}\n",
				"config.json.d/40-user.conf": tc.dropIn,
			})
			for _, source := range []ConfigSource{{URI: "file://" + dir + "/config.json"}, {File: dir + "/config.json"}} {
				source.DropIns = dir + "/config.json.d"
				if got := summary(source.read(t.Context(), false)); !strings.Contains(got, tc.want) {
					t.Errorf("got %s, want %s", got, tc.want)
				}
				source.DropIns = dir + "/missing"
				if got := summary(source.read(t.Context(), false)); !strings.HasPrefix(got, "restricted pod static") {
					t.Errorf("without drop-ins: %s", got)
				}
			}
		})
	}
}

func TestAnEditIsPendingUntilTheKubeletRestarts(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(1e9+seconds, 0) }
	stateDir := t.TempDir()
	var running runningConfig
	for _, step := range []struct {
		what              string
		newAgent          bool
		policy            string
		modified, started int64
		want, pending     string
	}{
		{"the first read", true, "none", 0, 1, "none", ""},
		{"a touch", false, "none", 2, 1, "none", ""},
		{"an edit", false, "restricted", 3, 1, "none", "when the kubelet restarts"},
		{"the agent restarts", true, "restricted", 3, 1, "none", "when the kubelet restarts"},
		{"the kubelet restarts", false, "restricted", 3, 4, "restricted", ""},
		{"a restart and then an edit, while the agent is away", true, "best-effort", 6, 5, "best-effort", "may not be in force"},
	} {
		if step.newAgent {
			running = loadRunning(stateDir)
		}
		files := Config{Kubelet: nrt.Kubelet{TopologyPolicy: step.policy, Source: "config.yaml"}, modified: at(step.modified)}
		got, pending := running.update(files, at(step.started), stateDir)
		if got.TopologyPolicy != step.want || !strings.Contains(pending, step.pending) || step.pending == "" && pending != "" {
			t.Errorf("after %s: %s in force, and pending is %q", step.what, got.TopologyPolicy, pending)
		}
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
		rotated, caFile  string
		insecure, insist bool
		status           int
		want             string
	}{
		"signed by the cluster's CA":          {ca: certificate, status: 200, want: "single-numa-node"},
		"pinned":                              {pinned: certificate, status: 200, want: "single-numa-node"},
		"rotated, behind a link that dangles": {rotated: certificate, status: 200, want: "single-numa-node"},
		"signed by the CA file":               {caFile: certificate, status: 200, want: "single-numa-node"},
		"a CA file with no certificate":       {caFile: "x", want: "restricted .* --kubelet-ca-file"},
		"neither":                             {want: "restricted .* its certificate is not pki/kubelet.crt"},
		"neither, with an insecure cluster":   {insecure: true, want: "restricted .* its certificate is not pki/kubelet.crt"},
		"refused, as before 1.33":             {pinned: certificate, status: 403, insist: true, want: "restricted .* 403 Forbidden"},
		"failing, when it has never worked":   {pinned: certificate, status: 500, want: "restricted .* 500"},
		"failing, when it has worked before":  {pinned: certificate, status: 500, insist: true, want: "error: .* 500"},
	} {
		t.Run(name, func(t *testing.T) {
			status.Store(int64(tc.status))
			requests.Store(0)
			source := ConfigSource{
				URI: server.URL + "/configz", Node: "n", Dir: dirWith(t, map[string]string{"config.yaml": restrictedFile, "pki/kubelet.crt": tc.pinned}),
				Cluster: &rest.Config{BearerToken: "t0ken", TLSClientConfig: rest.TLSClientConfig{CAData: []byte(tc.ca), Insecure: tc.insecure}},
			}
			// The rotated certificate's file has the private key too.
			key := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: []byte("key")})
			err := errors.Join(
				os.WriteFile(source.Dir+"/pki/kubelet-server-2026.pem", append([]byte(tc.rotated), key...), 0o600),
				os.Symlink("/nowhere/pki/kubelet-server-2026.pem", source.Dir+"/pki/kubelet-server-current.pem"))
			if err != nil {
				t.Fatal(err)
			}
			if tc.caFile != "" {
				source.CAFile = dirWith(t, map[string]string{"ca.crt": tc.caFile}) + "/ca.crt"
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

func TestConfigzThroughTheAPIServer(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/prefix/api/v1/nodes/n/proxy/configz" || r.Header.Get("Authorization") != "Bearer t0ken" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `{"kubeletconfig":{"topologyManagerPolicy":"single-numa-node"}}`)
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for token, want := range map[string]string{"t0ken": "single-numa-node", "other": "it needs get on nodes/proxy"} {
		cluster := &rest.Config{Host: server.URL + "/prefix", BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
		source := ConfigSource{Node: "n", ViaProxy: true, Cluster: cluster}
		if got := summary(source.read(t.Context(), false)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestConfigURIMustNotSendTheTokenInTheClear(t *testing.T) {
	if source := (ConfigSource{URI: "http://127.0.0.1:10255/configz"}); source.check() == nil {
		t.Error("http was accepted")
	}
}
