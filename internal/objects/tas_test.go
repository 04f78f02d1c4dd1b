package objects

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/topokeeper/topokeeper/policies/input"
)

func TestDecodeTAS(t *testing.T) {
	constraints := func(text string) map[string]string { return map[string]string{constraintsAnnotation: text} }
	for name, tc := range map[string]struct {
		annotations map[string]string
		want        *input.TAS
	}{
		"Kueue's other marks": {map[string]string{"kueue.x-k8s.io/workload": "w"}, nil},
		"a level":             {map[string]string{requiredAnnotation: "rack"}, &input.TAS{}},
		"keys in any case":    {constraints(`[{"Topology": "rack", "SIZE": 4, "size": null, "x": 1}]`), &input.TAS{Constraints: []input.Layer{{Topology: "rack", Size: 4}}}},
		"a fraction":          {constraints(`[{"size": 4.0}]`), &input.TAS{ConstraintsError: "a layer's size is a JSON number 4.0, not of type int32"}},
		"an object":           {constraints(`{}`), &input.TAS{ConstraintsError: "is not an array of objects"}},
		"nothing":             {constraints(``), &input.TAS{ConstraintsError: "is not JSON (unexpected end of JSON input)"}},
		"too many to walk":    {constraints("[" + strings.Repeat("{},", 999) + "{}]"), &input.TAS{ConstraintsError: "has 1000 layers where 3 are allowed"}},
	} {
		if diff := cmp.Diff(tc.want, DecodeTAS(tc.annotations)); diff != "" {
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
