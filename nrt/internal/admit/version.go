package admit

import "cmp"

// The minor versions of Kubernetes that changed admission.
const (
	// ChecksMemoryGroups refuses memory on a set of zones that overlaps another pod's set.
	// Before it, the memory manager offered no such set, but took one that the CPUs or devices chose.
	ChecksMemoryGroups = 32
	// PodLevelResources turns spec.resources on by default. The CPU and memory managers skip a pod that has any.
	PodLevelResources = 34
	// NarrowDeviceHints offers a device only in sets of zones that all have such devices.
	NarrowDeviceHints = 36
	// IgnoresEmptyResources stops an empty spec.resources from making the pod BestEffort.
	IgnoresEmptyResources = 37
)

// AssumedMinor stands in for an unknown version.
const AssumedMinor = PodLevelResources

// OtherMinors has one version for each set of rules that differs from [AssumedMinor]'s.
var OtherMinors = []int{ChecksMemoryGroups - 1, ChecksMemoryGroups, NarrowDeviceHints, IgnoresEmptyResources}

// Since says whether the kubelet is of a minor version or a later one.
func (n Node) Since(minor int) bool { return cmp.Or(n.Minor, AssumedMinor) >= minor }
