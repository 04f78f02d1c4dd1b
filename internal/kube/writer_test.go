package kube

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLastWriter(t *testing.T) {
	entry := func(manager, field string, second int64) metav1.ManagedFieldsEntry {
		fields := &metav1.FieldsV1{}
		fields.SetRawString(`{"f:` + field + `":{}}`)
		return metav1.ManagedFieldsEntry{Manager: manager, Time: new(metav1.NewTime(time.Unix(second, 0))), FieldsV1: fields}
	}
	for name, tc := range map[string]struct {
		entries []metav1.ManagedFieldsEntry
		want    string
	}{
		"no entries":                        {},
		"a later label is not content":      {[]metav1.ManagedFieldsEntry{entry(FieldManager, "zones", 1), entry("kubectl", "metadata", 2)}, FieldManager},
		"another exporter wrote later":      {[]metav1.ManagedFieldsEntry{entry("nfd", "zones", 2), entry(FieldManager, "metadata", 1)}, "nfd"},
		"only the attributes were changed":  {[]metav1.ManagedFieldsEntry{entry(FieldManager, "zones", 1), entry("rte", "attributes", 2)}, "rte"},
		"we took over zones that were fine": {[]metav1.ManagedFieldsEntry{entry("nfd", "zones", 1), entry(FieldManager, "metadata", 2)}, FieldManager},
		"a tie, with our entry first":       {[]metav1.ManagedFieldsEntry{entry(FieldManager, "metadata", 1), entry("nfd", "zones", 1)}, "nfd"},
		"a tie, with our entry last":        {[]metav1.ManagedFieldsEntry{entry("nfd", "zones", 1), entry(FieldManager, "metadata", 1)}, "nfd"},
	} {
		if got := LastWriter(tc.entries); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
