package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
)

// exporters are the programs known to write a NodeResourceTopology.
var exporters = []string{"nfd-topology-updater", "resource-topology-exporter", "nri-resource-policy-topology-aware", "nri-resource-policy-balloons", "koordlet"}

func (r *report) writers(n *node) {
	const check = "other-writer"
	if n.object == nil || n.apiErr != nil {
		r.skipped(check, n.whyNoAPI())
		return
	}
	var rivals []string
	for _, pod := range n.pods {
		for _, c := range pod.Spec.Containers {
			words := strings.Join(slices.Concat([]string{c.Image}, c.Command), " ")
			i := slices.IndexFunc(exporters, func(name string) bool { return strings.Contains(words, name) })
			// Under nfd-topology-updater's name and flags, our own image is no rival.
			if i >= 0 && pod.Status.Phase == corev1.PodRunning && !strings.Contains(c.Image, "topokeeper") {
				rivals = append(rivals, fmt.Sprintf("%s in namespace %s", exporters[i], pod.Namespace))
				break
			}
		}
	}
	var others []string
	if n.published != nil {
		if last := kube.LastWriter(n.published.ManagedFields); last != "" && last != kube.FieldManager {
			others = []string{last}
		}
	}
	const fix = "remove that exporter from the node, or turn off its publishing; until then run topokeeper with --no-publish"
	switch {
	case len(rivals)+len(others) == 0:
		r.ok(check, "nothing else writes the node's object")
	case n.status != nil && !n.probed && n.status.Source(query.SourcePublisher).Off:
		r.ok(check, "the agent leaves the node's object to "+output.Some(append(rivals, others...), 3))
	case len(rivals) > 0:
		r.add(Problem, check, output.Some(rivals, 3)+" would fight over the node's object", fix)
	default:
		r.add(Warning, check, "the node's object was last written by "+output.Some(others, 3), fix)
	}
}
