// Package objects reads Kubernetes API objects, given as decoded JSON, into the policy input:
// pod templates, Kueue's Topologies, and the devices of DRA.
package objects

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// place is a value in an object, with its field path. A step into what is not there yields a nil value.
type place struct {
	path  string
	value any
}

func (p place) at(names ...string) place {
	for _, name := range names {
		p = place{strings.TrimPrefix(p.path+"."+name, "."), p.fields()[name]}
	}
	return p
}

func (p place) items() []place {
	values, _ := p.value.([]any)
	items := make([]place, len(values))
	for i, value := range values {
		items[i] = place{fmt.Sprintf("%s[%d]", p.path, i), value}
	}
	return items
}

func (p place) keys() []string {
	return slices.Sorted(maps.Keys(p.fields()))
}

func (p place) fields() map[string]any {
	fields, _ := p.value.(map[string]any)
	return fields
}

func (p place) text() string {
	text, _ := p.value.(string)
	return text
}

// unknownCount stands for a count that is not given, or not a number.
const unknownCount = -1

// count returns the int32 at p, or otherwise if there is nothing.
func (p place) count(otherwise int64) int64 {
	if p.value == nil {
		return otherwise
	}
	var n int32
	if json.Unmarshal([]byte(jsonText(p.value)), &n) != nil || n < 0 {
		return unknownCount
	}
	return int64(n)
}

func jsonText(value any) string {
	data, _ := json.Marshal(value) // It was decoded from JSON or YAML.
	return string(data)
}

func timesCount(a, b int64) int64 {
	if a == unknownCount || b == unknownCount {
		return unknownCount
	}
	return a * b
}

// groupKind returns an object's API group and kind as "group/Kind".
func groupKind(object map[string]any) string {
	root := place{value: object}
	group, _, versioned := strings.Cut(root.at("apiVersion").text(), "/")
	if !versioned {
		group = ""
	}
	return group + "/" + root.at("kind").text()
}
