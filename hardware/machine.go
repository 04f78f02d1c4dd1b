// Package hardware reads what a machine is, and what its containers do with it.
// It knows nothing of Kubernetes. The kernel's NUMA IDs may have gaps, and a
// zone may have no CPUs or no memory.
package hardware

// Machine is a computer's NUMA layout.
type Machine struct {
	// Zones is in ascending order of kernel ID.
	Zones []Zone
	// Faults names each optional sysfs file that could not be used, and what is unknown for that reason.
	Faults []string
}

// Zone is one online NUMA node.
type Zone struct {
	// KernelID is the N of /sys/devices/system/node/nodeN.
	KernelID int
	// CPUs are the online logical CPUs, ascending.
	CPUs []int
	// Cores groups CPUs into the threads of each core.
	Cores [][]int
	// Memory is MemTotal in bytes, hugepages included.
	Memory int64
	// Hugepages maps a page size in bytes to the number of pages.
	Hugepages map[int64]int64
	// Distances holds the distance to each of [Machine.Zones], in that order. Zero stands for one that is not known.
	Distances []int
}
