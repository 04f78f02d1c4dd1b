package policies

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDecodeTAS(t *testing.T) {
	constraints := func(text string) map[string]string { return map[string]string{constraintsAnnotation: text} }
	for name, tc := range map[string]struct {
		annotations map[string]string
		want        *TAS
	}{
		"Kueue's other marks": {map[string]string{"kueue.x-k8s.io/workload": "w"}, nil},
		"a level":             {map[string]string{requiredAnnotation: "rack"}, &TAS{}},
		"keys in any case":    {constraints(`[{"Topology": "rack", "SIZE": 4, "size": null, "x": 1}]`), &TAS{Constraints: []Layer{{"rack", 4}}}},
		"a fraction":          {constraints(`[{"size": 4.0}]`), &TAS{ConstraintsError: "a layer's size is a JSON number 4.0, not of type int32"}},
		"an object":           {constraints(`{}`), &TAS{ConstraintsError: "is not an array of objects"}},
		"nothing":             {constraints(``), &TAS{ConstraintsError: "is not JSON (unexpected end of JSON input)"}},
		"too many to walk":    {constraints("[" + strings.Repeat("{},", 999) + "{}]"), &TAS{ConstraintsError: "has 1000 layers where 3 are allowed"}},
	} {
		if diff := cmp.Diff(tc.want, decodeTAS(tc.annotations)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func FuzzDecodeConstraints(f *testing.F) {
	f.Add(`[{"topology": "rack", "size": 4}, null]`)
	f.Fuzz(func(t *testing.T, text string) {
		got := decodeConstraints(text)
		if len(got.Constraints) > maxLayers || got.ConstraintsError == "" && !json.Valid([]byte(text)) || got.ConstraintsError != "" && got.Constraints != nil {
			t.Errorf("decodeConstraints(%q) = %+v", text, got)
		}
	})
}

// Pods that look wrong to a naive rule. On a node only the old revision of a rollout earns even a warning.
func TestLegitimatePodsOnANode(t *testing.T) {
	engine, err := Load(t.Context(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	const hostname, workload, unconstrained = "kubernetes.io/hostname", "kueue.x-k8s.io/workload", podSetPrefix + "unconstrained-topology"
	type pairs = map[string]string
	known, pinned := &Node{Name: "n1", Labels: pairs{hostname: "not-n1", "rack": "r1"}}, pairs{hostname: "not-n1"}
	for name, tc := range map[string]struct {
		node                  *Node
		annotations, selector pairs
		want                  Action
	}{
		"a rack, selected by hostname": {known, pairs{workload: "w", requiredAnnotation: "rack"}, pinned, Allow},
		"preferred":                    {known, pairs{workload: "w", preferredAnnotation: "rack"}, pairs{"rack": "r1"}, Allow},
		"implicit":                     {known, pairs{workload: "w", unconstrained: "true"}, pinned, Allow},
		"admitted without TAS":         {known, pairs{workload: "w"}, pairs{}, Allow},
		"slices":                       {known, pairs{workload: "w", unconstrained: "true", sliceLevelAnnotation: "rack", podSetPrefix + "slice-size": "8"}, pinned, Allow},
		"constraints":                  {known, pairs{workload: "w", unconstrained: "true", constraintsAnnotation: `[{"topology":"rack","size":8}]`}, pinned, Allow},
		"after a reboot":               {&Node{Name: "n1"}, pairs{workload: "w", requiredAnnotation: "rack"}, nil, Allow},
		"old revision":                 {known, pairs{workload: "w", requiredAnnotation: "rack"}, pairs{}, Warn},
		"old revision without marks":   {known, pairs{requiredAnnotation: "rack"}, pairs{}, Warn},
	} {
		for _, at := range []Point{AtNode, AtAudit} {
			in := &Input{At: at, Node: tc.node, Pod: &Pod{Annotations: tc.annotations, NodeSelector: tc.selector}, Container: &Container{}}
			if got := engine.Decide(t.Context(), in).Result; got.Action != tc.want || len(got.Void) > 0 {
				t.Errorf("%s at %s: got %+v, want %s", name, at, got, tc.want)
			}
		}
	}
}
