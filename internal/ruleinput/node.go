// Package ruleinput turns API objects into what rules see of them, so that a rule
// gets the same node and pod from the agent, the CLI and the guard.
package ruleinput

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// Node returns what rules see of a node. Either argument may be nil.
// Of the ledger it reads the node's name, the kubelet's settings and the zones.
func Node(object *corev1.Node, ledger *nrt.Ledger) *input.Node {
	node := &input.Node{Zones: []input.Zone{}}
	if ledger != nil {
		addLedger(node, ledger)
	}
	if object != nil {
		addObject(node, object)
	}
	return node
}

func addLedger(node *input.Node, ledger *nrt.Ledger) {
	node.Name = ledger.Node
	node.TopologyManagerPolicy, node.TopologyManagerScope = ledger.Kubelet.TopologyPolicy, ledger.Kubelet.TopologyScope
	node.CPUManagerPolicy, node.MemoryManagerPolicy = ledger.Kubelet.CPUPolicy, ledger.Kubelet.MemoryPolicy
	for _, zone := range ledger.Zones {
		distances := make(map[string]int, len(zone.Distances))
		for position, distance := range zone.Distances {
			if distance > 0 { // Zero stands for a distance that is not known.
				distances[ledger.Zones[position].Name] = distance
			}
		}
		cpus := zone.Resources[string(corev1.ResourceCPU)]
		node.Zones = append(node.Zones, input.Zone{
			Name: zone.Name, KernelID: zone.KernelID, Distances: distances,
			CPUCount: int(cpus.Capacity), AllocatableCPUs: int(cpus.Allocatable),
		})
	}
}

func addObject(node *input.Node, object *corev1.Node) {
	node.Name, node.Unschedulable = object.Name, object.Spec.Unschedulable
	node.Labels, node.Annotations = nilIfEmpty(object.Labels), nilIfEmpty(kube.WithoutLastApplied(object.Annotations))
	for _, taint := range object.Spec.Taints {
		seen := input.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)}
		if taint.TimeAdded != nil {
			seen.TimeAdded = taint.TimeAdded.UTC().Format(time.RFC3339)
		}
		node.Taints = append(node.Taints, seen)
	}
	node.Conditions = make(map[string]string, len(object.Status.Conditions))
	for _, condition := range object.Status.Conditions {
		node.Conditions[string(condition.Type)] = string(condition.Status)
	}
	node.Allocatable = quantities(object.Status.Allocatable)
}

// quantities gives equal amounts one spelling, such as "1073741824" for 1Gi.
func quantities(list corev1.ResourceList) map[string]string {
	spelled := make(map[string]string, len(list))
	for name, quantity := range list {
		spelled[string(name)] = resource.NewDecimalQuantity(*quantity.AsDec(), resource.DecimalSI).String()
	}
	return spelled
}

// nilIfEmpty lets inputs be compared without telling an empty map from none.
func nilIfEmpty(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}
