package manifest

import (
	"fmt"
	"slices"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies"
)

// contextKinds are those of the objects that bear on others.
var contextKinds = []string{"Topology", "TrainingRuntime", "ClusterTrainingRuntime", "ResourceSlice", "DeviceTaintRule"}

// relations is what is looked up for each object.
type relations struct {
	topologies *objects.Topologies
	runtimes   objects.Runtimes
	inventory  *objects.Inventory
	// old is keyed by identities without their namespace, and then by namespace.
	old map[identity]map[string]*Object
}

func (c Checker) relate(all []Object) (relations, []Problem) {
	r := relations{inventory: objects.NewInventory(c.NUMAAttributes), old: map[identity]map[string]*Object{}}
	var problems []Problem
	var related []map[string]any
	for _, object := range all {
		id, _ := object.identity()
		if !slices.Contains(contextKinds, id.kind) {
			continue
		}
		value := object.whole().Value
		if id.group != "resource.k8s.io/" {
			related = append(related, value)
		} else if err := r.inventory.Add(value); err != nil {
			problems = append(problems, object.problem(err.Error()))
		}
	}
	r.topologies, r.runtimes = objects.NewTopologies(related), objects.NewRuntimes(related)
	for i, object := range c.Old {
		if id, namespace := object.identity(); id.name != "" {
			if r.old[id] == nil {
				r.old[id] = map[string]*Object{}
			}
			r.old[id][namespace] = &c.Old[i]
		}
	}
	return r, problems
}

// oldOf lets a manifest without a namespace match what kubectl printed, which has one.
func (r relations) oldOf(object Object) (*Object, error) {
	id, namespace := object.identity()
	candidates := r.old[id]
	if old, ok := candidates[namespace]; ok {
		return old, nil
	}
	if namespace != "" {
		return candidates[""], nil
	}
	if len(candidates) > 1 {
		return nil, fmt.Errorf("%s %s is in several namespaces among the old objects; set its namespace", id.kind, id.name)
	}
	for _, old := range candidates {
		return old, nil
	}
	return nil, nil
}

func (r relations) input(cluster policies.Cluster, object Object) (*policies.Input, error) {
	old, err := r.oldOf(object)
	if err != nil {
		return nil, err
	}
	var oldValue map[string]any
	if old != nil {
		oldValue = old.whole().Value
	}
	allocations, err := objects.Allocations(object.Value)
	if err != nil {
		return nil, err
	}
	in := cluster.Input(policies.AtCLI, object.Value, oldValue)
	objects.SetContext(in, policies.Context{TrainingRuntime: r.runtimes.Of(object.Value)})
	in.Context.Topologies = r.topologies.For(in.PodSets)
	if name := objects.FlavorTopology(object.Value); name != "" {
		// Inputs that hold no Topology at all say nothing of which ones exist.
		if names := objects.TopologyNames(r.topologies, name); len(names) > 0 {
			in.Context.TopologyNames = names
		}
	}
	for _, allocation := range allocations {
		// With no machine at hand, a zone is named after the kernel's number.
		zoneName := func(kernelID int) (string, bool) { return fmt.Sprintf("node-%d", kernelID), true }
		in.Context.Devices = append(in.Context.Devices, r.inventory.Describe(allocation, zoneName))
	}
	return in, objects.CheckPodSets(in)
}
