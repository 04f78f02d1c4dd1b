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

	"github.com/topokeeper/topokeeper/policies/input"
)

var escape = strings.NewReplacer("~", "~0", "/", "~1")

const (
	// maxPointerBytes bounds the pointers, whose total grows with the square of an object's depth.
	maxPointerBytes = 512 << 10
	// A message is searched for the erased strings of at least minQuote bytes, by their first maxQuote.
	minQuote, maxQuote = 8, 64
)

// Eraser erases values and remembers what it erased. It never changes what it is given.
type Eraser struct {
	// Keys are erased wherever they appear, besides the built-in ones.
	Keys []string
	// Pointers holds a JSON pointer to each value that was left out, unless there were TooMany to list.
	Pointers []string
	TooMany  bool

	path   []string
	bytes  int
	values []any
}

// Input returns a rule's input without its env values, commands, arguments, Secret data and copies of the object.
func (e *Eraser) Input(in input.Input) input.Input {
	in.Object, in.OldObject = e.Object(in.Object, "/input/object"), e.Object(in.OldObject, "/input/oldObject")
	in.Node = e.node(in.Node)
	if in.Pod != nil {
		in.Pod = new(e.pod(*in.Pod, "/input/pod"))
	}
	in.PodSets = slices.Clone(in.PodSets)
	for i := range in.PodSets {
		set, root := &in.PodSets[i], "/input/podSets/"+strconv.Itoa(i)
		set.Labels, set.Annotations = e.metadata(set.Labels, root+"/labels"), e.metadata(set.Annotations, root+"/annotations")
	}
	if in.Context != nil {
		related := *in.Context
		related.TrainingRuntime, related.Topologies = e.Object(related.TrainingRuntime, "/input/context/trainingRuntime"), slices.Clone(related.Topologies)
		for i, topology := range related.Topologies {
			related.Topologies[i] = e.Object(topology, "/input/context/topologies/"+strconv.Itoa(i))
		}
		in.Context = &related
	}
	return in
}

// ExcludeInput does the same for the input of exclude rules.
func (e *Eraser) ExcludeInput(in input.ExcludeInput) input.ExcludeInput {
	in.Node, in.Pods = e.node(in.Node), slices.Clone(in.Pods)
	for i, pod := range in.Pods {
		in.Pods[i] = e.pod(pod, "/input/pods/"+strconv.Itoa(i))
	}
	return in
}

func (e *Eraser) node(node *input.Node) *input.Node {
	if node == nil {
		return nil
	}
	kept := *node
	kept.Labels, kept.Annotations = e.metadata(node.Labels, "/input/node/labels"), e.metadata(node.Annotations, "/input/node/annotations")
	return &kept
}

func (e *Eraser) pod(pod input.Pod, root string) input.Pod {
	pod.Labels, pod.Annotations = e.metadata(pod.Labels, root+"/labels"), e.metadata(pod.Annotations, root+"/annotations")
	return pod
}

// metadata erases from labels or annotations.
func (e *Eraser) metadata(all map[string]string, root string) map[string]string {
	var keys []string
	for key := range all {
		if holdsCopy(key) || slices.Contains(e.Keys, key) {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return all
	}
	slices.Sort(keys)
	kept := maps.Clone(all)
	for _, key := range keys {
		e.path = []string{root, escape.Replace(key)}
		e.record(all[key])
		delete(kept, key)
	}
	return kept
}

// Object erases from an API object, whose own pointer is root.
func (e *Eraser) Object(object map[string]any, root string) map[string]any {
	e.path = []string{root}
	return e.object(object)
}

// Count returns how many values were erased.
func (e *Eraser) Count() int { return len(e.values) }

func (e *Eraser) record(value any) {
	if e.values = append(e.values, value); !e.TooMany {
		pointer := strings.Join(e.path, "/")
		e.bytes += len(pointer)
		e.Pointers, e.TooMany = append(e.Pointers, pointer), e.bytes > maxPointerBytes
	}
}

// object and value copy only the maps and lists that have something erased in them.
func (e *Eraser) object(object map[string]any) map[string]any {
	kept, start := object, e.Count()
	for _, key := range slices.Sorted(maps.Keys(object)) {
		secret, before := e.secret(object, key), e.Count()
		e.path = append(e.path, escape.Replace(key))
		var value any
		if secret {
			e.record(object[key])
		} else {
			value = e.value(object[key])
		}
		e.path = e.path[:len(e.path)-1]
		if e.Count() == before {
			continue
		}
		if before == start {
			kept = maps.Clone(object)
		}
		if kept[key] = value; secret {
			delete(kept, key)
		}
	}
	return kept
}

func (e *Eraser) value(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return e.object(value)
	case []any:
		kept, start := value, e.Count()
		for i, element := range value {
			before := e.Count()
			e.path = append(e.path, strconv.Itoa(i))
			element = e.value(element)
			e.path = e.path[:len(e.path)-1]
			if e.Count() > before {
				if before == start {
					kept = slices.Clone(value)
				}
				kept[i] = element
			}
		}
		return kept
	}
	return value
}

// Findings returns findings whose messages do not quote what was erased.
func (e *Eraser) Findings(findings []input.Finding) []input.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Message = withoutQuotes(findings[i].Message, e.values)
	}
	return findings
}

func withoutQuotes(message string, erased any) string {
	switch erased := erased.(type) {
	case []any:
		for _, element := range erased {
			message = withoutQuotes(message, element)
		}
	case map[string]any:
		for _, element := range erased {
			message = withoutQuotes(message, element)
		}
	case string:
		if len(erased) >= minQuote {
			message = strings.ReplaceAll(message, erased, "(erased)")
			// The quote may have been cut short, or have its special characters escaped.
			start := erased[:min(len(erased), maxQuote)]
			for _, form := range []string{start, strings.Trim(strconv.Quote(start), `"`)} {
				if before, _, found := strings.Cut(message, form); found && len(form) >= minQuote {
					message = before + "(erased)"
				}
			}
		}
	}
	return message
}

// holdsCopy matches the annotations in which kubectl, kapp, Rancher and operators keep a copy of the whole object.
func holdsCopy(key string) bool {
	return strings.Contains(key, "last-applied") || strings.HasPrefix(key, "kapp.k14s.io/original") || key == "objectset.rio.cattle.io/applied"
}

// up returns the key or index that is n levels above the object being copied; 0 is its own.
func (e *Eraser) up(n int) string {
	if n >= len(e.path) {
		return ""
	}
	return e.path[len(e.path)-1-n]
}

func (e *Eraser) secret(parent map[string]any, key string) bool {
	if slices.Contains(e.Keys, key) {
		return true
	}
	switch e.up(0) {
	case "labels", "annotations", "matchLabels", "nodeSelector":
		// Their keys are the user's own, and mean nothing.
		return holdsCopy(key)
	}
	switch key {
	case "command", "args", "arguments", "entrypoint", "runtimeEnvYAML", "serveConfigV2":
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
