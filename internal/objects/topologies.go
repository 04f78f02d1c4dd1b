package objects

import (
	"slices"

	"github.com/topokeeper/topokeeper/policies/input"
)

// Topologies is a set of Kueue Topologies.
type Topologies struct {
	all []map[string]any
	// byLevel has one Topology for each list of levels that includes the key.
	byLevel map[string][]int
	names   map[string]bool
}

// allTopologiesUpTo is how many Topologies an object is given whatever levels it names.
// Giving it any number would make checking a large input quadratic.
const allTopologiesUpTo = 32

// NewTopologies picks the Topologies from among objects.
func NewTopologies(objects []map[string]any) *Topologies {
	t := &Topologies{byLevel: map[string][]int{}, names: map[string]bool{}}
	seen := map[string]bool{}
	for _, object := range objects {
		if groupKind(object) != "kueue.x-k8s.io/Topology" {
			continue
		}
		root := place{value: object}
		t.names[root.at("metadata", "name").text()] = true
		levels := root.at("spec", "levels")
		if text := jsonText(levels.value); !seen[text] {
			seen[text] = true
			for _, level := range levels.items() {
				label := level.at("nodeLabel").text()
				t.byLevel[label] = append(t.byLevel[label], len(t.all))
			}
		}
		t.all = append(t.all, map[string]any{
			"apiVersion": object["apiVersion"],
			"kind":       object["kind"],
			"metadata":   map[string]any{"name": root.at("metadata", "name").value},
			"spec":       object["spec"],
		})
	}
	return t
}

// For returns the Topologies that bear on some pod sets: none unless they have topology annotations.
func (t *Topologies) For(sets []input.PodSet) []map[string]any {
	var chosen []int
	for _, set := range sets {
		if tas := DecodeTAS(set.Annotations); tas != nil && len(t.all) > 0 {
			// The first is there to show that Topologies are known, even if none has the levels.
			chosen = append(append(chosen, 0), t.withRarestLevel(set, tas)...)
		}
	}
	if len(chosen) > 0 && len(t.all) <= allTopologiesUpTo {
		return t.all
	}
	slices.Sort(chosen)
	var related []map[string]any
	for _, i := range slices.Compact(chosen) {
		related = append(related, t.all[i])
	}
	return related
}

// FlavorTopology returns the name of the Topology that an object refers to, if it is a ResourceFlavor.
func FlavorTopology(object map[string]any) string {
	if groupKind(object) != "kueue.x-k8s.io/ResourceFlavor" {
		return ""
	}
	return place{value: object}.at("spec", "topologyName").text()
}

// TopologyNames returns the names of the first few Topologies, and the wanted one if it exists. It is never nil.
func TopologyNames(t *Topologies, wanted string) []string {
	names := []string{}
	for _, topology := range t.all[:min(len(t.all), allTopologiesUpTo)] {
		names = append(names, place{value: topology}.at("metadata", "name").text())
	}
	if t.names[wanted] {
		names = append(names, wanted)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// withRarestLevel includes every Topology that has all the levels of set.
func (t *Topologies) withRarestLevel(set input.PodSet, tas *input.TAS) []int {
	levels := []string{set.Annotations[requiredAnnotation], set.Annotations[preferredAnnotation], set.Annotations[sliceLevelAnnotation]}
	for _, layer := range tas.Constraints {
		levels = append(levels, layer.Topology)
	}
	var rarest []int
	for _, level := range levels {
		if having := t.byLevel[level]; len(having) > 0 && (rarest == nil || len(having) < len(rarest)) {
			rarest = having
		}
	}
	return rarest
}
