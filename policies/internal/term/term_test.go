package term_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/internal/term"
)

func agreesWithJSON(t *testing.T, v any) {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	want, err := ast.ValueFromReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := term.Of(v); err != nil || got.Value.Compare(want) != 0 {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestOfAgreesWithJSON(t *testing.T) {
	type Inner struct{ A int }
	for _, v := range []any{
		nil,
		policies.Input{Pod: &policies.Pod{Claims: []string{}, Labels: map[string]string{}}, Container: &policies.Container{Exclusive: new(false)}},
		map[string]any{"a": []any{nil, 1, int64(-1 << 62), uint64(1 << 63), 0.5, 0.0, 1.0, -2.5, 1e-7, 1e21, json.Number("4.0"), true, map[string]any(nil)}},
		[]any{[]byte("bytes"), time.Unix(0, 0), json.RawMessage(`{"a": 1}`), map[int]string{1: "a"}, (*time.Time)(nil)},
		struct {
			Inner
			B int `json:"-"`
		}{Inner{1}, 2},
	} {
		agreesWithJSON(t, v)
	}
	random := rand.New(rand.NewSource(1))
	for range 10 {
		for _, typ := range []reflect.Type{reflect.TypeFor[policies.Node](), reflect.TypeFor[policies.Pod](), reflect.TypeFor[policies.Container]()} {
			v, ok := quick.Value(typ, random)
			if !ok {
				t.Fatalf("cannot make a %s", typ)
			}
			agreesWithJSON(t, v.Interface())
		}
	}
}

func TestOfRefusesWhatJSONDoes(t *testing.T) {
	if got, err := term.Of(map[string]any{"a": []float64{math.NaN()}}); err == nil {
		t.Errorf("got %v", got)
	}
}
