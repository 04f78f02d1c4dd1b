package policies

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/bundle"

	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// controlPlane serves one bundle, and takes status reports and decision logs.
type controlPlane struct {
	url string

	mu     sync.Mutex
	bundle []byte
	// busy is how many more requests get status 503.
	busy     int
	statuses []string
	events   []map[string]any
}

func newControlPlane(t *testing.T) *controlPlane {
	p := &controlPlane{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case r.Header.Get("Authorization") != "Bearer t0ken":
			w.WriteHeader(http.StatusUnauthorized)
		case p.busy > 0:
			p.busy--
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/bundles/site" && p.bundle != nil:
			_, _ = w.Write(p.bundle)
		case strings.HasPrefix(r.URL.Path, "/status"):
			var body bytes.Buffer
			_, _ = body.ReadFrom(r.Body)
			p.statuses = append(p.statuses, body.String())
		case r.URL.Path == "/logs":
			var events []map[string]any
			body, err := gzip.NewReader(r.Body)
			if err == nil {
				err = json.NewDecoder(body).Decode(&events)
			}
			if err != nil {
				t.Error(err)
			}
			p.events = append(p.events, events...)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("TEST_TOKEN", "t0ken")
	p.url = server.URL
	return p
}

const siteBundle = "bundles:\n  site:\n    polling: {min_delay_seconds: 1, max_delay_seconds: 1}\n"

func (p *controlPlane) options(t *testing.T, files policyTree, config string) Options {
	options := files.options(t)
	options.StateDir, options.OPAConfig = t.TempDir(), filepath.Join(options.PolicyDir, "opa.yaml")
	policyTree{"opa.yaml": fmt.Sprintf("services:\n  s: {url: %q, credentials: {bearer: {token: \"${TEST_TOKEN}\"}}}\n%s", p.url, config)}.write(t, options.PolicyDir)
	return options
}

func (p *controlPlane) publish(t *testing.T, b bundle.Bundle, key string) {
	t.Helper()
	if key != "" {
		if err := b.GenerateSignature(bundle.NewSigningConfig(key, "RS256", ""), "k", false); err != nil {
			t.Fatal(err)
		}
	}
	var data bytes.Buffer
	if err := bundle.NewWriter(&data).Write(b); err != nil {
		t.Fatal(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bundle = data.Bytes()
}

func (p *controlPlane) awaitStatus(t *testing.T, part string) {
	t.Helper()
	awaitPolicy(t, "a status report with "+part, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return strings.Contains(strings.Join(p.statuses, ""), part)
	})
}

func bundleOf(word, module string) bundle.Bundle {
	return bundle.Bundle{
		Manifest: bundle.Manifest{Revision: word},
		Data:     map[string]any{"site": map[string]any{"word": word}},
		Modules:  []bundle.ModuleFile{{URL: "/a.rego", Path: "/a.rego", Raw: []byte(module)}},
	}
}

// siteRule needs the bundle's data and the built-in library.
var siteRule = regoRule("a", `deny contains concat(":", [data.site.word, data.topokeeper.lib.cpus.list(input.container.cpus)])`)

func awaitRefusal(t *testing.T, e *Engine, part string) {
	t.Helper()
	awaitPolicy(t, "an error with "+part, func() bool { return strings.Contains(fmt.Sprint(e.State().Err), part) })
}

func TestBundlesJoinLocalRules(t *testing.T) {
	p := newControlPlane(t)
	files := policyTree{"b.rego": regoRule("b", `deny contains "local"`), "config.yaml": "rules: {a: {action: warn}}"}
	options := p.options(t, files, siteBundle+"status: {service: s}")
	e := mustStartPolicy(t, options)
	if state := e.State(); state.Ready || state.Err == nil || engineSays(t, e) != "local" {
		t.Fatalf("before the bundle, got %+v", state)
	}
	p.publish(t, bundleOf("one", siteRule), "")
	awaitSaying(t, e, "one:4-5 local")
	p.awaitStatus(t, `"active_revision":"one"`)
	if state := e.State(); !state.Ready || state.Err != nil {
		t.Errorf("with the bundle, got %+v", state)
	}
	if got := engineSays(t, mustLoadPolicy(t, options)); got != "one:4-5 local" {
		t.Errorf("Load says %q", got)
	}

	p.publish(t, bundle.Bundle{
		Manifest: bundle.Manifest{Revision: "two"},
		Patch:    bundle.Patch{Data: []bundle.PatchOperation{{Op: "upsert", Path: "/site/word", Value: "two"}}},
	}, "")
	awaitSaying(t, e, "two:4-5 local")

	// The server is down at the next start.
	e.Close()
	p.mu.Lock()
	p.bundle = nil
	p.mu.Unlock()
	e = mustStartPolicy(t, options)
	if says := engineSays(t, e); says != "two:4-5 local" || !e.State().Ready {
		t.Errorf("after a restart, says %q in state %+v", says, e.State())
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_, err := Load(ctx, options)
	wantErrorText(t, err, "bundle site:", "Service Unavailable")
}

// newKeyPair returns both keys as PEM.
func newKeyPair(t *testing.T) (private, public string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		t.Fatal(err)
	}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), encode("PUBLIC KEY", der)
}

func TestABadBundleIsRefused(t *testing.T) {
	p := newControlPlane(t)
	secret, public := newKeyPair(t)
	other, _ := newKeyPair(t)
	p.publish(t, bundleOf("good", siteRule), secret)
	e := mustStartPolicy(t, p.options(t, nil, siteBundle+fmt.Sprintf("    signing: {keyid: k}\nkeys: {k: {algorithm: RS256, key: %q}}\nstatus: {service: s}", public)))
	awaitSaying(t, e, "good:4-5")
	for _, tc := range []struct{ module, key, want string }{
		{regoRule("a", `deny contains "no" if http.send({})`), secret, "bundle:site/a.rego:3: undefined function http.send"},
		{regoRule("a", `deny contains input.pdo`), secret, "undefined ref: input.pdo"},
		{siteRule + strings.Repeat("#", source.MaxBytes), secret, "limit"},
		{siteRule, "", "bundle missing .signatures.json"},
		{siteRule, other, "failed to verify"},
	} {
		p.publish(t, bundleOf("bad", tc.module), tc.key)
		awaitRefusal(t, e, tc.want)
		p.awaitStatus(t, tc.want)
		if says := engineSays(t, e); says != "good:4-5" {
			t.Errorf("after %s, says %q", tc.want, says)
		}
	}
	p.publish(t, bundleOf("good", siteRule), secret)
	awaitPolicy(t, "the error cleared", func() bool { return e.State().Err == nil })
}

func TestLocalRulesMayNeedABundle(t *testing.T) {
	p := newControlPlane(t)
	p.publish(t, bundleOf("one", "package lib\nshout(s) := upper(s)"), "")
	options := p.options(t, policyTree{"a.rego": regoRule("a", "deny contains data.lib.shout(data.site.word)")}, siteBundle+"    persist: true")
	// The second start has the saved copy.
	for range 2 {
		e := mustStartPolicy(t, options)
		awaitSaying(t, e, "ONE")
		if state := e.State(); !state.Ready || state.Err != nil {
			t.Errorf("got %+v", state)
		}
		e.Close()
	}
}

func TestStartRefusesABadOPAConfig(t *testing.T) {
	p := newControlPlane(t)
	for config, want := range map[string]string{
		"discovery: {resource: d}":      "discovery is not supported",
		"bundle: {name: b}":             "use bundles",
		"decision_log: {console: true}": "decision_log",
		"status: {service: other}":      `invalid service name "other"`,
		"bundles: [":                    "yaml",
	} {
		_, err := Start(t.Context(), p.options(t, nil, config))
		wantErrorText(t, err, "opa.yaml: ", want)
	}
}

func TestLoadAsksABusyServerAgain(t *testing.T) {
	p := newControlPlane(t)
	p.publish(t, bundleOf("one", siteRule), "")
	p.busy = 2
	options := p.options(t, nil, siteBundle+"labels: {site: \"${SITE_NOT_SET}\"}")
	e := mustLoadPolicy(t, options)
	if says, warnings := engineSays(t, e), fmt.Sprint(e.Warnings()); says != "one:4-5" || !strings.Contains(warnings, "opa.yaml:6: the variable SITE_NOT_SET is not set") {
		t.Errorf("says %q, with the warnings %s", says, warnings)
	}
	t.Setenv("TEST_TOKEN", "wrong")
	_, err := Load(t.Context(), options)
	wantErrorText(t, err, "Unauthorized", "SITE_NOT_SET")
}

func TestNothingInTheStateDirectoryStopsAStart(t *testing.T) {
	p := newControlPlane(t)
	for name, state := range map[string]policyTree{
		"an empty OCI index":    {"opa/oci/index.json": ""},
		"a bad OCI layout":      {"opa/oci/oci-layout": "{"},
		"a file for the cache":  {"opa": ""},
		"folders for the files": {lastGoodFile + "/x": "", markerPrefix + "0/x": ""},
		"a file for it all":     nil,
	} {
		t.Run(name, func(t *testing.T) {
			options := p.options(t, policyTree{"a.rego": sayingRule("one")}, fmt.Sprintf(
				"  r: {url: %q, type: oci}\nbundles: {b: {service: r, resource: \"%s/org/policy:1\"}}", p.url, strings.TrimPrefix(p.url, "http://")))
			if state.write(t, options.StateDir); state == nil {
				options.StateDir = options.ConfigFile
			}
			e := mustStartPolicy(t, options)
			// This is the registry's answer, so the download got under way.
			awaitRefusal(t, e, "failed to pull")
			if says := engineSays(t, e); says != "one" {
				t.Errorf("says %q", says)
			}
		})
	}
}
