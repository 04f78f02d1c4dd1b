// Package config reads the --config file, and answers what it says of one rule and one pod or object.
package config

import (
	"cmp"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/topokeeper/topokeeper/policies/input"
)

// Points and Actions are the values that the file and a rule's METADATA may name.
var (
	Points  = []input.Point{input.AtNode, input.AtAudit, input.AtBind, input.AtWebhook, input.AtCLI}
	Actions = []input.Action{input.Off, input.DryRun, input.Warn, input.Deny}
)

// Config is the content of the file.
type Config struct {
	// ResourceExclude joins NFD's list and RTE's. Its key is a node's name, or "*".
	ResourceExclude map[string][]string
	// PodExclude holds regular expressions under the keys "namespace" and "name".
	PodExclude []map[string]string
	Rules      map[string]Rule
	Exceptions []Exception
	// ExemptNamespaces is nil if the file does not set it.
	ExemptNamespaces []string
	DenyOnError      bool
	// OnDeny is retry, evict, or empty if the file does not set it.
	OnDeny               string
	ResourcesWithoutZone []string
	EraseKeys            []string
	InformerMode         string
	FingerprintRule      string
}

// Rule is the entry of one rule.
type Rule struct {
	Line int
	Setting
	Scoped []Scope
	OnDeny string
}

// Setting is an action for all points, and others for single points. Both are optional.
type Setting struct {
	Action input.Action
	At     map[input.Point]input.Action
}

// For returns the action at a point, or "" if none is set.
func (s Setting) For(point input.Point) input.Action { return cmp.Or(s.At[point], s.Action) }

// Scope is a setting for some namespaces or nodes. A condition that is nil holds for all.
type Scope struct {
	Namespaces []string
	Nodes      labels.Selector
	Setting
}

// Exception lets some pods break one rule.
type Exception struct {
	Line       int
	Rule       string
	Namespaces []string
	// Pods is nil for all pods.
	Pods   labels.Selector
	Reason string
	// Expires is zero for never.
	Expires time.Time
}

// Expired says whether the exception has ended.
func (e *Exception) Expired(now time.Time) bool { return !e.Expires.IsZero() && !now.Before(e.Expires) }

// Action returns the action that the file gives a rule for an input, or "" if it leaves the rule's own.
// The first scope that matches and sets an action at the input's point wins.
func (c *Config) Action(rule string, in *input.Input) input.Action {
	entry := c.Rules[rule]
	for _, scope := range entry.Scoped {
		onNode := scope.Nodes == nil || in.Node != nil && in.Node.Labels != nil && scope.Nodes.Matches(labels.Set(in.Node.Labels))
		if action := scope.For(in.At); action != "" && onNode && (scope.Namespaces == nil || matches(scope.Namespaces, Namespace(in))) {
			return action
		}
	}
	return entry.For(in.At)
}

// Exception returns the exception that covers a rule and an input, or nil. It returns an expired one only if no other does.
func (c *Config) Exception(rule string, in *input.Input, now time.Time) (found *Exception) {
	for i := range c.Exceptions {
		if e := &c.Exceptions[i]; e.Rule == rule && matches(e.Namespaces, Namespace(in)) && selectsPods(e.Pods, in) {
			if found = e; !e.Expired(now) {
				break
			}
		}
	}
	return found
}

// selectsPods says whether the selector matches the input's pod, or each of its pod templates.
func selectsPods(selector labels.Selector, in *input.Input) bool {
	switch {
	case selector == nil:
		return true
	case in.Pod != nil:
		return selector.Matches(labels.Set(in.Pod.Labels))
	}
	return len(in.PodSets) > 0 && !slices.ContainsFunc(in.PodSets, func(set input.PodSet) bool { return !selector.Matches(labels.Set(set.Labels)) })
}

// Exempt says whether a denial of the input becomes a warning. It goes by the namespace alone, which a pod's
// author cannot choose freely. A manifest in CI is never exempt, as denying it stops nothing that a cluster needs.
func (c *Config) Exempt(in *input.Input, ownNamespace string) bool {
	patterns, namespace := c.ExemptNamespaces, Namespace(in)
	if patterns == nil {
		patterns = []string{"kube-system", ownNamespace}
	}
	return in.At != input.AtCLI && namespace != "" && matches(patterns, namespace)
}

// Evicts says whether a pod that the rule keeps denying is to be evicted.
func (c *Config) Evicts(rule string) bool { return cmp.Or(c.Rules[rule].OnDeny, c.OnDeny) == "evict" }

// Namespace returns the namespace of the input's pod or object.
func Namespace(in *input.Input) string {
	if in.Pod != nil {
		return in.Pod.Namespace
	}
	metadata, _ := in.Object["metadata"].(map[string]any)
	namespace, _ := metadata["namespace"].(string)
	return namespace
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // The pattern was checked when it was read.
		return matched
	})
}
