package policies

import "testing"

// Pods that look wrong to a naive rule. On a node only the old revision of a rollout earns even a warning.
func TestLegitimatePodsOnANode(t *testing.T) {
	engine, err := Load(t.Context(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	const podSetPrefix = "kueue.x-k8s.io/podset-"
	const requiredAnnotation, preferredAnnotation = podSetPrefix + "required-topology", podSetPrefix + "preferred-topology"
	const sliceLevelAnnotation, constraintsAnnotation = podSetPrefix + "slice-required-topology", podSetPrefix + "slice-required-topology-constraints"
	const hostname, workload, unconstrained = "kubernetes.io/hostname", "kueue.x-k8s.io/workload", podSetPrefix + "unconstrained-topology"
	type pairs = map[string]string
	known, pinned := &Node{Name: "n1", Labels: pairs{hostname: "not-n1", "rack": "r1"}}, pairs{hostname: "not-n1"}
	for name, tc := range map[string]struct {
		node                  *Node
		annotations, selector pairs
		want                  Action
	}{
		"a rack, selected by hostname": {known, pairs{workload: "w", requiredAnnotation: "rack"}, pinned, Allow},
		"preferred":                    {known, pairs{workload: "w", preferredAnnotation: "rack"}, pairs{"rack": "r1"}, Allow},
		"implicit":                     {known, pairs{workload: "w", unconstrained: "true"}, pinned, Allow},
		"admitted without TAS":         {known, pairs{workload: "w"}, pairs{}, Allow},
		"slices":                       {known, pairs{workload: "w", unconstrained: "true", sliceLevelAnnotation: "rack", podSetPrefix + "slice-size": "8"}, pinned, Allow},
		"constraints":                  {known, pairs{workload: "w", unconstrained: "true", constraintsAnnotation: `[{"topology":"rack","size":8}]`}, pinned, Allow},
		"after a reboot":               {&Node{Name: "n1"}, pairs{workload: "w", requiredAnnotation: "rack"}, nil, Allow},
		"old revision":                 {known, pairs{workload: "w", requiredAnnotation: "rack"}, pairs{}, Warn},
		"old revision without marks":   {known, pairs{requiredAnnotation: "rack"}, pairs{}, Warn},
	} {
		for _, at := range []Point{AtNode, AtAudit} {
			in := &Input{At: at, Node: tc.node, Pod: &Pod{Annotations: tc.annotations, NodeSelector: tc.selector}, Container: &Container{}}
			if got := engine.Decide(t.Context(), in).Result; got.Action != tc.want || len(got.Void) > 0 {
				t.Errorf("%s at %s: got %+v, want %s", name, at, got, tc.want)
			}
		}
	}
}
