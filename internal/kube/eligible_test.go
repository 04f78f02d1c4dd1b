package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestEligible(t *testing.T) {
	const tainted = `spec: {taints: [{key: gpu, effect: NoSchedule}]}`
	const inZoneA = `{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}}}`
	for name, tc := range map[string]struct {
		spec, node string
		want       bool
	}{
		"no constraints":         {`{}`, `{}`, true},
		"the selector matches":   {`nodeSelector: {zone: a}`, `metadata: {labels: {zone: a}}`, true},
		"the selector differs":   {`nodeSelector: {zone: a}`, `metadata: {labels: {zone: b}}`, false},
		"the affinity matches":   {inZoneA, `metadata: {labels: {zone: a}}`, true},
		"the affinity differs":   {inZoneA, `metadata: {labels: {zone: b}}`, false},
		"a taint repels":         {`{}`, tainted, false},
		"a taint is tolerated":   {`tolerations: [{key: gpu, operator: Exists}]`, tainted, true},
		"a preference is no bar": {`{}`, `spec: {taints: [{key: gpu, effect: PreferNoSchedule}]}`, true},
		"a cordon repels":        {`{}`, `spec: {unschedulable: true}`, false},
		"a cordon is tolerated":  {`tolerations: [{operator: Exists}]`, `spec: {unschedulable: true}`, true},
		"an evicting taint, too": {`{}`, `spec: {taints: [{key: gpu, effect: NoExecute}]}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			var pod corev1.Pod
			var node corev1.Node
			for text, into := range map[*string]any{&tc.spec: &pod.Spec, &tc.node: &node} {
				if err := yaml.UnmarshalStrict([]byte(*text), into); err != nil {
					t.Fatal(err)
				}
			}
			if got := Eligible(&pod)(&node); got != tc.want {
				t.Errorf("Eligible = %v, want %v", got, tc.want)
			}
		})
	}
}
