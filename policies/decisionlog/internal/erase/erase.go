// Package erase removes from Kubernetes objects the values that may hold secrets.
//
// It goes by the names of keys at any depth, so that it covers the pod templates
// of kinds that it has never heard of. It would rather erase too much than too little.
package erase

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/topokeeper/topokeeper/internal/kube"
)

var escape = strings.NewReplacer("~", "~0", "/", "~1")

// Object returns a copy of object without its env values, commands, arguments and Secret
// data, and a JSON pointer under root to each value left out. It does not change object.
func Object(object map[string]any, root string) (map[string]any, []string) {
	if object == nil {
		return nil, nil
	}
	e := eraser{path: []string{root}}
	kept := e.object(object)
	return kept, e.erased
}

type eraser struct{ path, erased []string }

func (e *eraser) object(object map[string]any) map[string]any {
	kept := make(map[string]any, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		secret := e.secret(object, key)
		e.path = append(e.path, escape.Replace(key))
		if secret {
			e.erased = append(e.erased, strings.Join(e.path, "/"))
		} else {
			kept[key] = e.value(object[key])
		}
		e.path = e.path[:len(e.path)-1]
	}
	return kept
}

func (e *eraser) value(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return e.object(value)
	case []any:
		kept := make([]any, len(value))
		for i, element := range value {
			e.path = append(e.path, strconv.Itoa(i))
			kept[i] = e.value(element)
			e.path = e.path[:len(e.path)-1]
		}
		return kept
	}
	return value
}

// up returns the key or index that is n levels above the object being copied; 0 is its own.
func (e *eraser) up(n int) string {
	if n >= len(e.path) {
		return ""
	}
	return e.path[len(e.path)-1-n]
}

func (e *eraser) secret(parent map[string]any, key string) bool {
	switch e.up(0) {
	case "labels", "annotations", "matchLabels", "nodeSelector":
		// Their keys are the user's own, and mean nothing.
		return key == kube.LastApplied
	}
	switch key {
	case "command", "args", "arguments", "entrypoint", "runtimeEnvYAML":
		return true
	case "data", "stringData":
		return parent["kind"] == "Secret"
	case "value":
		return isEnv(e.up(1)) || e.up(1) == "httpHeaders"
	}
	return isEnv(key) && !isNamedList(parent[key])
}

// isEnv matches env, and the likes of envVars and extraEnv in custom resources.
func isEnv(key string) bool {
	key = strings.TrimSuffix(strings.ToLower(strings.ReplaceAll(key, "_", "")), "s")
	return strings.HasSuffix(key, "env") || strings.HasSuffix(key, "envvar")
}

// isNamedList reports whether value has the form of a container's env, in which the names can stay.
func isNamedList(value any) bool {
	list, ok := value.([]any)
	return ok && !slices.ContainsFunc(list, func(element any) bool {
		variable, ok := element.(map[string]any)
		for key := range variable {
			ok = ok && (key == "name" || key == "value" || key == "valueFrom")
		}
		return !ok
	})
}
