//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/topokeeper/topokeeper/policies/manifest"
	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

var claimCases = flag.Int("claims", 300, "number of claims that TestCheckAgreesWithAPIServer makes up for each set of gates")

// claimMaker makes up claims. Given the same seed and another slip it makes the same claim, but for a few choices.
type claimMaker struct {
	random        *rand.Rand
	choices, slip int
}

// slipPeriod is the number of choices from one slip to the next. A slip of 0 is none.
const slipPeriod = 13

// absent leaves a field out.
type absent struct{}

// pick favors the first of its options.
func (m *claimMaker) pick(options ...any) any {
	i := m.random.IntN(len(options))
	if m.random.IntN(2) == 0 {
		i = 0
	}
	if m.choices++; m.choices%slipPeriod+1 == m.slip {
		i = (i + 1) % len(options)
	}
	return options[i]
}

// rarely returns bad, one time in twelve.
func (m *claimMaker) rarely(good, bad any) any {
	if m.random.IntN(12) == 0 {
		return bad
	}
	return good
}

type claimFields = map[string]any

func withoutAbsent(fields claimFields) claimFields {
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == absent{} })
	return fields
}

func (m *claimMaker) toleration() any {
	long := strings.Repeat("a", 63)
	return withoutAbsent(claimFields{
		"key":               m.rarely(m.pick("ecc", absent{}, "", nil, "a.io/"+long), m.pick("a/b/c", long+"a", "A.io/a", "/a", "a/", "é", "a\n", 5)),
		"operator":          m.rarely(m.pick(absent{}, "Equal", "", nil, "Exists"), m.pick("In", "exists")),
		"value":             m.rarely(m.pick(absent{}, "", "a_b", long), m.pick("a b", long+"a", "a-", true)),
		"effect":            m.rarely(m.pick("NoExecute", "NoSchedule", absent{}, ""), m.pick("None", "PreferNoSchedule")),
		"tolerationSeconds": m.rarely(m.pick(absent{}, nil, 0, -1, 60), m.pick("60", 1.5)),
	})
}

func (m *claimMaker) form(more claimFields) claimFields {
	capacity := func(size string) any { return claimFields{"requests": claimFields{"memory": size}} }
	fields := claimFields{
		"deviceClassName": "gpu",
		"allocationMode":  m.pick(absent{}, "ExactCount", ""),
		"count":           m.pick(absent{}, 0, 1, 2),
		"selectors":       m.pick(absent{}, []any{}, []any{claimFields{"cel": claimFields{"expression": "true"}}}),
		"capacity":        m.pick(absent{}, claimFields{}, claimFields{"requests": claimFields{}}, capacity("1Gi"), capacity("1024Mi"), capacity("1G")),
		"tolerations":     m.pick([]any{m.toleration()}, absent{}, nil, []any{}, []any{m.toleration(), m.toleration()}),
	}
	maps.Copy(fields, more)
	return withoutAbsent(fields)
}

func (m *claimMaker) request(version, name string) any {
	exactly := m.form(claimFields{"adminAccess": m.pick(absent{}, nil, false)})
	list := []any{m.form(claimFields{"name": "big"})}
	forms := m.pick([2]any{exactly, absent{}}, [2]any{exactly, []any{}}, [2]any{nil, list}, [2]any{exactly, list}, [2]any{absent{}, list}, [2]any{absent{}, nil})
	pair, _ := forms.([2]any)
	request := claimFields{"name": name, "exactly": pair[0], "firstAvailable": pair[1]}
	if version == "v1beta1" {
		flat, _ := pair[0].(claimFields)
		maps.Copy(request, flat)
		delete(request, "exactly")
	}
	return withoutAbsent(request)
}

func makeClaim(seed, slip int) *unstructured.Unstructured {
	m := claimMaker{random: rand.New(rand.NewPCG(1, uint64(seed))), slip: slip}
	version := []string{"v1", "v1", "v1beta2", "v1beta1"}[seed%4]
	config := func(parameters claimFields) any {
		return []any{claimFields{"opaque": claimFields{"driver": "gpu.example.com", "parameters": parameters}}}
	}
	constraint := func(field string, request any) any {
		return []any{claimFields{field: "gpu.example.com/numa", "requests": []any{request}}}
	}
	kind, spec := "ResourceClaim", claimFields{"devices": withoutAbsent(claimFields{
		"config":      m.pick(absent{}, []any{}, config(claimFields{"a": ""}), config(claimFields{"a": nil}), config(claimFields{"a": 0})),
		"constraints": m.pick(absent{}, constraint("matchAttribute", "a"), constraint("distinctAttribute", "a"), constraint("matchAttribute", m.pick("b", "a/big", "big"))),
		"requests":    m.pick([]any{m.request(version, "a")}, []any{m.request(version, "a"), m.request(version, "b")}),
	})}
	if seed%3 == 0 {
		labels := func(labels claimFields) any { return claimFields{"labels": labels} }
		kind, spec = "ResourceClaimTemplate", withoutAbsent(claimFields{"spec": spec, "metadata": m.pick(absent{}, labels(nil), labels(claimFields{"a": ""}))})
	}
	return &unstructured.Unstructured{Object: claimFields{
		"apiVersion": "resource.k8s.io/" + version, "kind": kind, "spec": spec,
		"metadata": claimFields{"name": fmt.Sprint("claim-", seed), "namespace": "default"},
	}}
}

// claimCase is a request, and what the server made of it.
type claimCase struct {
	sent, old, stored *unstructured.Unstructured
	err               error
}

func TestCheckAgreesWithAPIServer(t *testing.T) {
	for _, gates := range []string{
		"DRADeviceTaints=true,DRAPrioritizedList=true,DRAAdminAccess=true,DRAConsumableCapacity=true",
		"DRADeviceTaints=false,DRAPrioritizedList=false,DRAAdminAccess=false,DRAConsumableCapacity=false",
	} {
		t.Run(gates, func(t *testing.T) {
			server, err := apiserver.Start(t.Context(), "--feature-gates="+gates, "--runtime-config=resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true")
			must(t, err)
			defer server.Close()
			var version struct{ GitVersion string }
			data, err := server.Core.RESTClient().Get().AbsPath("/version").DoRaw(t.Context())
			must(t, errors.Join(err, json.Unmarshal(data, &version)))

			c := newWarnedClient(t, server)
			var creates, updates []claimCase
			for seed := range *claimCases {
				create := claimCase{sent: makeClaim(seed, 0)}
				create.stored, create.err = c.resourceOf(create.sent).Create(t.Context(), create.sent, metav1.CreateOptions{})
				if creates = append(creates, create); create.err != nil {
					continue
				}
				update := claimCase{sent: makeClaim(seed, 1+seed%slipPeriod), old: create.stored}
				update.sent.SetResourceVersion(update.old.GetResourceVersion())
				update.stored, update.err = c.resourceOf(update.sent).Update(t.Context(), update.sent, metav1.UpdateOptions{})
				updates = append(updates, update)
			}
			compareWithCheck(t, creates, "--feature-gates", gates, "--kubernetes-version", version.GitVersion)
			compareWithCheck(t, updates, "--feature-gates", gates, "--kubernetes-version", version.GitVersion)
		})
	}
}

func compareWithCheck(t *testing.T, cases []claimCase, flags ...string) {
	t.Helper()
	asJSON := func(object *unstructured.Unstructured) string {
		if object == nil {
			return ""
		}
		data, err := json.Marshal(object)
		must(t, err)
		return string(data) + "\n"
	}
	var sent, old strings.Builder
	for _, tc := range cases {
		sent.WriteString(asJSON(tc.sent))
		old.WriteString(asJSON(tc.old))
	}
	oldFile := filepath.Join(t.TempDir(), "old.json")
	must(t, os.WriteFile(oldFile, []byte("---\n"+old.String()), 0o600))
	check := process.Command(binary, "", append([]string{"check", "-o", "json", "--old", oldFile, "-"}, flags...)...)
	check.Stdin, check.Stderr = strings.NewReader(sent.String()), t.Output()
	out, err := check.Output()
	if check.ProcessState.ExitCode() != 1 {
		t.Fatalf("check should deny some of the claims: %v", err)
	}
	var findings []manifest.Finding
	must(t, json.Unmarshal(out, &findings))
	said := map[string]string{}
	for _, f := range findings {
		said[f.Name] += fmt.Sprintf("<%s> <%s> %s\n", f.Action, f.Rule, f.Message)
	}

	accepted := 0
	tolerating := func(object *unstructured.Unstructured) int { return strings.Count(asJSON(object), `"tolerations":[{`) }
	for _, tc := range cases {
		if tc.err != nil && !apierrors.IsInvalid(tc.err) && !apierrors.IsBadRequest(tc.err) {
			t.Fatal(tc.err)
		}
		got := said[tc.sent.GetName()]
		agrees := strings.Contains(got, "<deny>") == (tc.err != nil)
		if tc.err == nil {
			accepted++
			agrees = agrees && strings.Contains(got, "<dra-tolerations-dropped>") == (tolerating(tc.stored) < tolerating(tc.sent))
		}
		for _, field := range []string{"capacity", "distinctAttribute"} {
			// What stands in a dropped firstAvailable is reported with it.
			if tc.err == nil && !strings.Contains(got, "drops firstAvailable") {
				lost := strings.Count(asJSON(tc.stored), `"`+field+`"`) < strings.Count(asJSON(tc.sent), `"`+field+`"`)
				agrees = agrees && strings.Contains(got, "drops "+field) == lost
			}
		}
		if !agrees {
			t.Errorf("sent %sover %sserver: %v\ncheck: %s", asJSON(tc.sent), asJSON(tc.old), tc.err, got)
		}
	}
	if t.Logf("the server accepted %d of %d", accepted, len(cases)); accepted == 0 {
		t.Fail()
	}
}
