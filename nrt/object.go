package nrt

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// Terms says how a ledger is to be published.
type Terms struct {
	// NodeUID makes the Node the object's owner.
	NodeUID types.UID
	// ExcludedResources leave every zone.
	ExcludedResources []string
	// ExcludedPods are sorted "namespace/name". What they hold appears free, but they stay in the fingerprint.
	ExcludedPods []string
	// SharedInformer says that the scheduler counts only running pods, and not finished ones.
	SharedInformer bool
	NoFingerprint  bool
	// FingerprintRule says which pods the scheduler counts: "released" or "" for the
	// tagged releases of scheduler-plugins, "master" for its main branch, or "all".
	FingerprintRule string
}

// Build returns the object for a reading and its ledger, and the pods under its
// fingerprint. Equal inputs give equal objects, with lists in the same order.
func Build(r *Reading, ledger *Ledger, terms Terms) (object *v1alpha2.NodeResourceTopology, counted []string) {
	zones := ledger.Zones
	if len(terms.ExcludedPods) > 0 {
		zones = accountZones(r, ledger.Devices, slices.DeleteFunc(slices.Clone(ledger.Pods), func(pod Pod) bool {
			_, excluded := slices.BinarySearch(terms.ExcludedPods, pod.Key())
			return excluded
		}))
	}
	names := slices.DeleteFunc(ledger.ResourceNames(), func(name string) bool { return slices.Contains(terms.ExcludedResources, name) })
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(publishRank(a), publishRank(b)) })

	object = &v1alpha2.NodeResourceTopology{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha2.SchemeGroupVersion.String(), Kind: "NodeResourceTopology"},
		ObjectMeta: metav1.ObjectMeta{Name: ledger.Node, Labels: map[string]string{kube.ManagedByLabel: kube.FieldManager}},
		Attributes: kubeletAttributes(ledger.Kubelet),
	}
	if terms.NodeUID != "" {
		object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: ledger.Node, UID: terms.NodeUID}}
	}
	for _, zone := range zones {
		object.Zones = append(object.Zones, publishedZone(zone, zones, names))
	}
	if r.Pods != nil && !terms.NoFingerprint {
		counted = countedPods(r, ledger, names, terms)
		method := podfingerprint.MethodWithExclusiveResources
		if terms.FingerprintRule == ruleAll {
			method = podfingerprint.MethodAll
		}
		object.Attributes = append(object.Attributes,
			v1alpha2.AttributeInfo{Name: podfingerprint.Attribute, Value: signPods(counted)},
			v1alpha2.AttributeInfo{Name: podfingerprint.AttributeMethod, Value: method})
	}
	addRoom(object, r, ledger)
	return object, counted
}

func publishRank(name string) int {
	switch {
	case name == cpuName:
		return 0
	case name == memoryName:
		return 1
	case isHugepages(name):
		return 2
	}
	return 3
}

func publishedZone(zone Zone, all []Zone, names []string) v1alpha2.Zone {
	out := v1alpha2.Zone{
		Name: zone.Name, Type: "Node",
		Attributes: v1alpha2.AttributeList{{Name: "kernelID", Value: strconv.Itoa(zone.KernelID)}},
	}
	for position, distance := range zone.Distances {
		if distance > 0 && len(zone.Distances) == len(all) {
			out.Costs = append(out.Costs, v1alpha2.CostInfo{Name: all[position].Name, Value: int64(distance)})
		}
	}
	for _, name := range names {
		if amount, ok := zone.Resources[name]; ok {
			out.Resources = append(out.Resources, v1alpha2.ResourceInfo{
				Name:        name,
				Capacity:    *resource.NewQuantity(amount.Capacity, resource.DecimalSI),
				Allocatable: *resource.NewQuantity(amount.Allocatable, resource.DecimalSI),
				Available:   *resource.NewQuantity(amount.Available, resource.DecimalSI),
			})
		}
	}
	return out
}

// kubeletAttributes is empty where there is no kubelet.
func kubeletAttributes(kubelet Kubelet) v1alpha2.AttributeList {
	if kubelet.TopologyPolicy == "" {
		return nil
	}
	return v1alpha2.AttributeList{
		{Name: "topologyManagerPolicy", Value: kubelet.TopologyPolicy},
		{Name: "topologyManagerScope", Value: kubelet.TopologyScope},
		{Name: "topologyManagerMaxNUMANodes", Value: cmp.Or(kubelet.TopologyOptions["max-allowable-numa-nodes"], "8")},
		{Name: "cpuManagerPolicy", Value: kubelet.CPUPolicy},
		{Name: "memoryManagerPolicy", Value: kubelet.MemoryPolicy},
	}
}

// SameContent says whether two objects tell a scheduler the same. Either may be nil.
func SameContent(a, b *v1alpha2.NodeResourceTopology) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Attributes, b.Attributes) && slices.Equal(a.TopologyPolicies, b.TopologyPolicies) &&
		slices.EqualFunc(a.Zones, b.Zones, func(a, b v1alpha2.Zone) bool {
			return a.Name == b.Name && a.Type == b.Type && a.Parent == b.Parent &&
				slices.Equal(a.Costs, b.Costs) && slices.Equal(a.Attributes, b.Attributes) &&
				slices.EqualFunc(a.Resources, b.Resources, func(a, b v1alpha2.ResourceInfo) bool {
					return a.Name == b.Name && a.Capacity.Equal(b.Capacity) && a.Allocatable.Equal(b.Allocatable) && a.Available.Equal(b.Available)
				})
		})
}
