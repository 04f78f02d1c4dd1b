package kube

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Every object that topokeeper writes has the label ManagedByLabel, with its FieldManager as the value.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	FieldManager   = "topokeeper"
)

// LastWriter names the field manager that last changed the content of a NodeResourceTopology,
// or returns "" if there is none.
func LastWriter(entries []metav1.ManagedFieldsEntry) string {
	var last metav1.ManagedFieldsEntry
	for _, entry := range entries {
		// Our entry counts even without content: taking over an object that is already right changes only its labels.
		if entry.Manager != FieldManager && !ownsContent(entry) {
			continue
		}
		// Times are whole seconds. In a tie the other writer counts as the later, since it has fields that we would have taken.
		if last.Manager == "" || last.Time.Before(entry.Time) || last.Manager == FieldManager && !entry.Time.Before(last.Time) {
			last = entry
		}
	}
	return last.Manager
}

func ownsContent(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && slices.ContainsFunc([]string{`"f:zones"`, `"f:attributes"`, `"f:topologyPolicies"`}, func(field string) bool {
		return strings.Contains(entry.FieldsV1.GetRawString(), field)
	})
}
