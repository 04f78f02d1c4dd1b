//go:build integration

package integration

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/memlimit"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// startConfinedAgent runs the agent as the chart does, in a cgroup with the given memory limit.
func (r *rig) startConfinedAgent(limit int64, flags ...string) {
	r.t.Helper()
	var err error
	r.address, err = apiserver.FreeAddress()
	must(r.t, err)
	log, err := os.Create(r.Path("agent.log"))
	must(r.t, err)
	defer log.Close()
	r.agent = process.Command(binary, r.name, r.agentArgs(append(flags, "--listen="+r.address)...)...)
	r.agent.Env, r.agent.Stderr = append(r.agent.Env, fmt.Sprint("GOMEMLIMIT=", limit), "GOMAXPROCS=2"), log
	memlimit.Confine(r.t, r.agent, limit)
	must(r.t, r.agent.Start())
	r.t.Cleanup(r.stopAgent) // Before its cgroup is removed.
}

func (r *rig) wantPeakWithinBounds() {
	r.t.Helper()
	peak := memlimit.PeakResident(r.t, r.agent.Process.Pid) / sim.Mi
	if r.t.Logf("peak %d MiB", peak); peak >= 200 {
		r.t.Error("the peak should be under 200 MiB")
	}
}

// nodeRule returns a rule with the id "a" that runs at the point node.
func nodeRule(body string) string {
	return "# METADATA\n# custom: {at: {node: deny}}\npackage topokeeper.rules.a\n\n" + body + "\n"
}

// awaitDenialOf waits until the runtime cannot create the pod's container, for the given reason.
func (r *rig) awaitDenialOf(pod sim.Pod, reason string) {
	r.t.Helper()
	eventually(r.t, "a denial", func() error {
		if got := fmt.Sprint(r.create(pod)); !strings.Contains(got, reason) {
			return fmt.Errorf("got %.500s, want %q", got, reason)
		}
		return nil
	})
}

func smallObjects(n int) string {
	var list strings.Builder
	for i := range n {
		fmt.Fprintf(&list, "- {name: n%05d, zone: 1}\n", i)
	}
	return list.String()
}

var aliasBomb = "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]"

// denseList is the most values that fit a policy directory.
var denseList = "[" + strings.Repeat("a,", 520_000) + "a]"

func TestDataFilesFitTheMemoryLimit(t *testing.T) {
	var keys strings.Builder
	for i := range 140_000 {
		fmt.Fprintf(&keys, "k%x,", i)
	}
	for name, tc := range map[string]struct {
		file, content string
		// Either it loads with count entries, or it is refused.
		count   int
		refusal string
		// A file that is as dense as can be comes close to 200 MiB in a reload. It must only survive its cgroup.
		densest bool
	}{
		"35,000 small objects":       {file: "data.yaml", content: "items:\n" + smallObjects(35_000), count: 35_000},
		"the densest YAML list":      {file: "data.yaml", content: "items: " + denseList, count: 520_001, densest: true},
		"keys without values":        {file: "data.yaml", content: "items: {" + keys.String() + "}", count: 140_000},
		"the densest JSON objects":   {file: "data.json", content: `{"items": [` + strings.Repeat(`{"":1},`, 148_000) + "1]}", count: 148_001, densest: true},
		"a thousand long aliases":    {file: "data.yaml", content: aliasBomb, refusal: "64 MiB, with aliases expanded"},
		"a key half a million times": {file: "data.yaml", content: "items: {" + strings.Repeat("a,", 520_000) + "}", refusal: "more than the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, api)
			r.write("policies/a.rego", nodeRule(`deny contains sprintf("first %d", [count(data.items)])`))
			r.write("policies/"+tc.file, tc.content)
			r.startConfinedAgent(256 * sim.Mi)
			if tc.refusal != "" {
				r.awaitUnready(tc.refusal)
				r.wantPeakWithinBounds()
				return
			}
			r.awaitDenialOf(sim.Shared("p"), fmt.Sprint("first ", tc.count))
			// A reload has two sets in memory at once.
			r.write("policies/a.rego", nodeRule(`deny contains sprintf("second %d", [count(data.items)])`))
			r.awaitDenialOf(sim.Shared("p"), fmt.Sprint("second ", tc.count))
			if !tc.densest {
				r.wantPeakWithinBounds()
			}
		})
	}
}

func TestBundlesFitTheMemoryLimit(t *testing.T) {
	for name, tc := range map[string]struct {
		file, content string
		copies        int
		refusal       string
	}{
		"30 data files of 800 kB": {"data.json", "[" + strings.Repeat(`{"a":1},`, 100_000) + "1]", 30, "more than the limit of 1 MiB"},
		"two that are parsed":     {"data.json", "[" + strings.Repeat(`{"a":1},`, 125_000) + "1]", 2, "more than the limit of 1 MiB"},
		"a thousand long aliases": {"data.yaml", aliasBomb, 1, "with aliases expanded"},
		"35,000 small objects":    {"data.yaml", smallObjects(35_000), 1, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var body bytes.Buffer
			zip := gzip.NewWriter(&body)
			archive := tar.NewWriter(zip)
			for i := range tc.copies {
				must(t, archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("site%d/%s", i, tc.file), Size: int64(len(tc.content))}))
				_, err := archive.Write([]byte(tc.content))
				must(t, err)
			}
			must(t, errors.Join(archive.Close(), zip.Close()))
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body.Bytes()) }))
			t.Cleanup(server.Close)
			r := newRig(t, api)
			r.write("policies/a.rego", nodeRule(`deny contains sprintf("has %d", [count(data.site0)])`))
			r.write("opa.yaml", fmt.Sprintf("services: {s: {url: %q}}\nbundles: {site: {service: s}}", server.URL))
			r.startConfinedAgent(256*sim.Mi, "--opa-config="+r.Path("opa.yaml"))
			if tc.refusal != "" {
				r.awaitUnready(tc.refusal)
			} else {
				r.awaitDenialOf(sim.Shared("p"), "has 35000")
			}
			r.wantPeakWithinBounds()
		})
	}
}

func TestRulesThatParseFitTheMemoryLimit(t *testing.T) {
	// The largest that one call takes.
	manyEntries := "[" + strings.Repeat("{a},", 16_000) + "]"
	for name, tc := range map[string]struct{ body, annotation, data, reason string }{
		"aliases in an annotation":  {body: "yaml.unmarshal(input.pod.annotations.text)", annotation: aliasBomb, reason: "with aliases expanded"},
		"a loop on 900 kB of data":  {body: "[yaml.unmarshal(data.text) | some _ in numbers.range(1, 10)]", data: smallObjects(33_000), reason: "more than the limit"},
		"a loop on the most it may": {body: "[yaml.unmarshal(input.pod.annotations.text) | some _ in numbers.range(1, 1000)]", annotation: manyEntries, reason: "overran its"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, api)
			r.write("policies/a.rego", nodeRule(`deny contains "parsed" if count(`+tc.body+") > 0"))
			r.write("policies/data.json", fmt.Sprintf(`{"text": %q}`, tc.data))
			r.write("config.yaml", "onError: deny")
			r.startConfinedAgent(256 * sim.Mi)
			r.awaitReady()
			for i := range 3 {
				pod := sim.Shared(fmt.Sprint("p", i))
				pod.Annotations = map[string]string{"text": tc.annotation}
				r.awaitDenialOf(pod, tc.reason)
			}
			r.wantPeakWithinBounds()
		})
	}
}

func TestMasksAndDropsFitTheMemoryLimit(t *testing.T) {
	for name, head := range map[string]string{"mask": `mask contains "/input"`, "drop": "drop"} {
		for _, stateDir := range []string{"state", ""} {
			t.Run(name+" "+stateDir, func(t *testing.T) {
				t.Parallel()
				r, sink := newRig(t, api), newLogSink(t)
				r.write("policies/a.rego", nodeRule(`deny contains "no"`))
				r.write("policies/log.rego", "package system.log\n"+head+` if { input.input.pod.name == "greedy"; count(numbers.range(1, 100000000)) > 0 }`)
				flags := []string{sink.flag(r)}
				if stateDir == "" {
					flags = append(flags, "--state-dir=")
				}
				r.startConfinedAgent(256*sim.Mi, flags...)
				r.awaitDenialOf(sim.Shared("greedy"), "[a] no")
				r.awaitDenialOf(sim.Shared("next"), "[a] no")
				sink.await("next")
				r.awaitMetric("topokeeper_policy_exports_dropped_total", 1)
				r.wantPeakWithinBounds()
			})
		}
	}
}

func TestAnAgentThatASetKillsComesBackOnTheLastGoodOne(t *testing.T) {
	// No set within the limits kills an agent that has the chart's memory.
	const tooLittle = 72 * sim.Mi
	r := newRig(t, api)
	r.write("policies/a.rego", nodeRule(`deny contains sprintf("has %d", [count(data.items)])`))
	r.write("policies/data.yaml", "items: [1]")
	r.startConfinedAgent(tooLittle)
	r.awaitDenialOf(sim.Shared("p"), "has 1")
	r.write("policies/data.yaml", "items: "+denseList)
	eventually(t, "the agent is killed", func() error {
		if _, err := process.Get(r.ctx, r.address, "/healthz"); err == nil {
			return errors.New("it still answers")
		}
		return nil
	})
	if err := r.agent.Wait(); !strings.Contains(fmt.Sprint(err), "killed") {
		t.Fatalf("the agent ended with: %v", err)
	}
	for range 2 {
		r.startConfinedAgent(tooLittle)
		r.awaitReady()
		r.awaitDenialOf(sim.Shared("p"), "has 1")
		r.awaitCommand(1, "was killed while it loaded this set", "policy", "status")
		r.stopAgent()
	}
	r.startConfinedAgent(256 * sim.Mi)
	r.awaitDenialOf(sim.Shared("p"), "has 520001")
}
