// Package term converts Go values to Rego's without a round trip through JSON.
// The result is what encoding/json would give, less the key [kube.LastApplied].
package term

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// Of converts v, which must hold no cycle.
func Of(v any) (*ast.Term, error) {
	switch v := v.(type) {
	case nil:
		return ast.NullTerm(), nil
	case string:
		return ast.StringTerm(v), nil
	case json.Number:
		return ast.NumberTerm(v), nil
	case map[string]string:
		return object(v, func(s string) (*ast.Term, error) { return ast.StringTerm(s), nil })
	case map[string]float64:
		return object(v, number)
	case map[string]any:
		return object(v, Of)
	default:
		return convert(reflect.ValueOf(v))
	}
}

func object[V any](m map[string]V, of func(V) (*ast.Term, error)) (*ast.Term, error) {
	if m == nil {
		return ast.NullTerm(), nil
	}
	items := make([][2]*ast.Term, 0, len(m))
	for key, value := range m {
		if key == kube.LastApplied {
			continue
		}
		t, err := of(value)
		if err != nil {
			return nil, err
		}
		items = append(items, ast.Item(ast.StringTerm(key), t))
	}
	return ast.ObjectTerm(items...), nil
}

// number leaves to encoding/json what that would write with an exponent, or refuse.
func number(f float64) (*ast.Term, error) {
	switch {
	case f == 0:
		return ast.InternedTerm(0), nil
	case f >= 1e-6 && f < 1e21:
		return ast.NumberTerm(json.Number(strconv.FormatFloat(f, 'f', -1, 64))), nil
	}
	return throughJSON(reflect.ValueOf(f))
}

func convert(v reflect.Value) (*ast.Term, error) {
	if v.Type().NumMethod() > 0 && v.Type().Implements(reflect.TypeFor[json.Marshaler]()) {
		return throughJSON(v)
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return ast.StringTerm(v.String()), nil
	case kind == reflect.Bool:
		return ast.InternedTerm(v.Bool()), nil
	case v.CanInt():
		return ast.InternedTerm(v.Int()), nil
	case v.CanUint():
		return ast.NumberTerm(json.Number(strconv.FormatUint(v.Uint(), 10))), nil
	case kind == reflect.Float64:
		return number(v.Float())
	case kind == reflect.Struct:
		return structure(v)
	case kind == reflect.Interface:
		return Of(v.Interface())
	case (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		return ast.NullTerm(), nil
	case kind == reflect.Pointer:
		return convert(v.Elem())
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		return array(v)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return mapping(v)
	default:
		return throughJSON(v)
	}
}

func throughJSON(v reflect.Value) (*ast.Term, error) {
	data, err := json.Marshal(v.Interface())
	if err != nil {
		return nil, fmt.Errorf("input is not JSON: %w", err)
	}
	if v.CanFloat() {
		return ast.NumberTerm(json.Number(data)), nil
	}
	value, err := ast.ValueFromReader(strings.NewReader(string(data)))
	return ast.NewTerm(value), err
}

func array(v reflect.Value) (*ast.Term, error) {
	elements := make([]*ast.Term, v.Len())
	for i := range elements {
		var err error
		if elements[i], err = convert(v.Index(i)); err != nil {
			return nil, err
		}
	}
	return ast.ArrayTerm(elements...), nil
}

func mapping(v reflect.Value) (*ast.Term, error) {
	switch m := v.Interface().(type) {
	case map[string]string, map[string]float64, map[string]any:
		return Of(m)
	}
	m := make(map[string]reflect.Value, v.Len())
	for key, value := range v.Seq2() {
		m[key.String()] = value
	}
	return object(m, convert)
}

func structure(v reflect.Value) (*ast.Term, error) {
	fields := fieldsOf(v.Type())
	items := make([][2]*ast.Term, 0, len(fields))
	for _, f := range fields {
		value, err := v.FieldByIndexErr(f.index)
		if err != nil || f.omitZero && value.IsZero() || f.omitEmpty && empty(value) {
			continue
		}
		t, err := convert(value)
		if err != nil {
			return nil, err
		}
		items = append(items, ast.Item(f.key, t))
	}
	return ast.ObjectTerm(items...), nil
}

func empty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Slice, reflect.Map:
		return v.Len() == 0
	case reflect.Struct:
		return false
	default:
		return v.IsZero()
	}
}

type field struct {
	key                 *ast.Term
	index               []int
	omitEmpty, omitZero bool
}

var fieldsByType sync.Map

func fieldsOf(t reflect.Type) []field {
	cached, _ := fieldsByType.Load(t)
	if fields, ok := cached.([]field); ok {
		return fields
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		tag := strings.Split(f.Tag.Get("json"), ",")
		name := tag[0]
		if !f.IsExported() || name == "-" || f.Anonymous && name == "" {
			continue
		}
		if name == "" {
			name = f.Name
		}
		fields = append(fields, field{
			key:       ast.StringTerm(name),
			index:     f.Index,
			omitEmpty: slices.Contains(tag[1:], "omitempty"),
			omitZero:  slices.Contains(tag[1:], "omitzero"),
		})
	}
	fieldsByType.Store(t, fields)
	return fields
}
