// Package drift compares a live NodeResourceTopology with what an agent would publish.
//
// The other exporter's state is out of sight, so a reason is inferred: it is given
// only where the node's own ledger shows the condition that leads to it.
package drift

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
)

// Difference is one field in which the objects differ. A side that lacks the field is empty.
type Difference struct {
	Field  string `json:"field"`
	Live   string `json:"live,omitempty"`
	Agent  string `json:"agent,omitempty"`
	Reason string `json:"reason"`
}

type comparison struct {
	*query.Status
	live        *v1alpha2.NodeResourceTopology
	differences []Difference
}

// Compare returns the differences of live, which is nil if there is none, from the status's Object.
// The status must have its Object and Ledger.
func Compare(live *v1alpha2.NodeResourceTopology, status *query.Status) []Difference {
	c := &comparison{Status: status, live: live, differences: []Difference{}}
	if live == nil {
		c.add("object", "", "present", "nothing has published this node's object; the agent would create it")
		return c.differences
	}
	c.metadata()
	c.attributes()
	c.zones()
	return c.differences
}

// add records a field if its values differ.
func (c *comparison) add(field, live, agent, reason string) {
	if live != agent {
		c.differences = append(c.differences, Difference{field, live, agent, reason})
	}
}

func join[T any](items []T, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, ",")
}

func union[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (c *comparison) metadata() {
	owners := func(object *v1alpha2.NodeResourceTopology) (names []string) {
		for _, owner := range object.OwnerReferences {
			names = append(names, owner.Kind+"/"+owner.Name)
		}
		return names
	}
	live, reason := strings.Join(owners(c.live), ","), "the Node becomes the only owner, so that the object goes when the Node does"
	if strings.Contains(live, "Namespace/") {
		reason = "deleting the owning namespace would delete the object; " + reason
	}
	c.add("owner", live, strings.Join(owners(c.Object), ","), reason)
	for _, key := range slices.Sorted(maps.Keys(c.Object.Labels)) {
		c.add("label "+key, c.live.Labels[key], c.Object.Labels[key], "marks the objects that topokeeper cleanup may delete")
	}
	for _, key := range slices.Sorted(maps.Keys(c.live.Annotations)) {
		if key == podfingerprint.Annotation || strings.HasPrefix(key, "k8stopoawareschedwg/") {
			c.add("annotation "+key, c.live.Annotations[key], "", "only RTE writes it; the scheduler reads the attributes")
		}
	}
	if live, ours := c.live.Annotations[nrt.RoomAnnotation], c.Object.Annotations[nrt.RoomAnnotation]; live == "" && ours != "" {
		c.add("annotation "+nrt.RoomAnnotation, "", "present", "only topokeeper writes it; the guard and capacity read it")
	} else if live != ours {
		c.add("annotation "+nrt.RoomAnnotation, "outdated", "current", "the agent has yet to write it, or another writer has carried it along")
	}
	c.add("topologyPolicies", strings.Join(c.live.TopologyPolicies, ","), strings.Join(c.Object.TopologyPolicies, ","),
		"deprecated: the attributes override it, and the scheduler logs about it on every call")
}

func byName(list v1alpha2.AttributeList) map[string]string {
	values := map[string]string{}
	for _, attribute := range list {
		values[attribute.Name] = attribute.Value
	}
	return values
}

func (c *comparison) attributes() {
	live, ours := byName(c.live.Attributes), byName(c.Object.Attributes)
	for _, name := range union(live, ours) {
		var reason string
		switch {
		case name == podfingerprint.Attribute:
			reason = c.fingerprint(live, ours)
		case name == podfingerprint.AttributeMethod:
			reason = "tells the scheduler which pods the fingerprint covers; with none it assumes all"
		case ours[name] == "":
			reason = unpublished(name)
		case live[name] == "":
			reason = "the other exporter does not publish this setting of the kubelet's"
		default:
			reason = fmt.Sprintf("the agent read this from %s; the other exporter may miss defaults and drop-ins, or have an override", cmp.Or(c.Ledger.Kubelet.Source, "the kubelet"))
		}
		c.add("attribute "+name, live[name], ours[name], reason)
	}
}

func unpublished(attribute string) string {
	if strings.Contains(attribute, "numaplacement") {
		return "topokeeper does not publish placement, which the scheduler needs for NUMA-aware preemption"
	}
	return "topokeeper does not publish this attribute"
}

func (c *comparison) fingerprint(live, ours map[string]string) string {
	switch {
	case ours[podfingerprint.Attribute] == "":
		return "the agent has its fingerprint turned off, or cannot list the node's pods"
	case live[podfingerprint.Attribute] == "":
		return "the other exporter has its fingerprint turned off, or found no pods"
	case live[podfingerprint.AttributeMethod] != ours[podfingerprint.AttributeMethod]:
		return fmt.Sprintf("the live one covers all pods; the agent's covers the %d with exclusive resources, so that others cause no write", len(c.Ledger.Counted))
	}
	// RTE signs the pods that hold something. If that reproduces the live value, the pods that differ are known.
	var holders []string
	signature := podfingerprint.NewFingerprint(len(c.Ledger.Pods))
	for _, pod := range c.Ledger.Pods {
		if slices.ContainsFunc(pod.Containers, func(c nrt.Container) bool {
			return !c.Init && (len(c.CPUs)+len(c.Memory) > 0 || slices.ContainsFunc(c.Devices, func(d nrt.Device) bool { return len(d.Zones) > 0 }))
		}) && !slices.Contains(c.Excluded.Pods, pod.Key()) {
			holders = append(holders, pod.Key())
			_ = signature.Add(pod.Namespace, pod.Name) // It never fails.
		}
	}
	reason := "the agent counts pods as the scheduler does, by spec and phase, and the other exporter by what the kubelet assigned"
	if signature.Sign() != live[podfingerprint.Attribute] {
		return reason + "; or " + lag
	}
	only := func(a, b []string) []string {
		return slices.DeleteFunc(slices.Clone(a), func(key string) bool { return slices.Contains(b, key) })
	}
	return reason + ": they disagree on " + output.Some(slices.Concat(only(holders, c.Ledger.Counted), only(c.Ledger.Counted, holders)), 3)
}

// liveName returns what the live object calls one of the agent's zones: other exporters use the kernel's number.
func (c *comparison) liveName(zone nrt.Zone) string {
	if slices.ContainsFunc(c.live.Zones, func(z v1alpha2.Zone) bool { return byName(z.Attributes)["kernelID"] != "" }) {
		return zone.Name
	}
	return nrt.ZoneName(zone.KernelID)
}

func (c *comparison) zones() {
	// renamed maps live names to the agent's.
	renamed := map[string]string{}
	for _, zone := range c.Ledger.Zones {
		renamed[c.liveName(zone)] = zone.Name
	}
	live := map[string]v1alpha2.Zone{}
	var liveOrder, ourOrder []string
	for _, zone := range c.live.Zones {
		name, known := renamed[zone.Name]
		if _, repeated := live[name]; known && !repeated {
			live[name], liveOrder = zone, append(liveOrder, name)
		} else if zone.Type != "Node" {
			c.add(zone.Name, "present", "", fmt.Sprintf("the scheduler reads only zones of type Node, and this is a %s", zone.Type))
		} else {
			c.add(zone.Name, "present", "", "the machine has no further NUMA node of this number")
		}
	}
	for _, zone := range c.Object.Zones {
		if _, ok := live[zone.Name]; ok {
			ourOrder = append(ourOrder, zone.Name)
		}
	}
	c.add("order of zones", strings.Join(liveOrder, ","), strings.Join(ourOrder, ","), "LeastNUMANodes takes a zone's number for its position, so shuffled zones debit the wrong one")

	for _, ours := range c.Object.Zones {
		theirs, found := live[ours.Name]
		position := slices.IndexFunc(c.Ledger.Zones, func(z nrt.Zone) bool { return z.Name == ours.Name })
		if !found || position < 0 {
			c.add(ours.Name, "", "present", "the machine has this NUMA node; the other exporter can miss one after a gap in the numbers, or one with nothing allocatable")
			continue
		}
		c.add(ours.Name+" name", theirs.Name, ours.Name, "the kernel's numbers have gaps, which crash the scheduler's scoring; the attribute kernelID keeps the number")
		c.add(ours.Name+" type", theirs.Type, ours.Type, "the scheduler reads only zones of type Node")
		c.add(ours.Name+" parent", theirs.Parent, ours.Parent, "the scheduler reads no hierarchy of zones")
		cost := func(cost v1alpha2.CostInfo) string { return cost.Name + "=" + strconv.FormatInt(cost.Value, 10) }
		c.add(ours.Name+" costs", join(theirs.Costs, cost), join(ours.Costs, cost), "the agent gives the kernel's distance to every zone, in order and under its published name")
		liveAttributes, ourAttributes := byName(theirs.Attributes), byName(ours.Attributes)
		for _, name := range union(liveAttributes, ourAttributes) {
			reason := "the kernel's number for the zone, which only topokeeper publishes"
			if ourAttributes[name] == "" {
				reason = unpublished(name)
			}
			c.add(ours.Name+" attribute "+name, liveAttributes[name], ourAttributes[name], reason)
		}
		c.resources(position, theirs, ours)
	}
}
