// Package admit predicts what the kubelet's topology, CPU, memory and device
// managers do with a pod. It follows Kubernetes 1.31 to 1.37, oddities included.
//
// The kubelet lists every set of zones that could serve each resource and
// merges the lists. Here each list is a few [zoneset.Family] values instead.
package admit

import (
	"maps"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// The topology manager's policies.
const (
	None       = "none"
	BestEffort = "best-effort"
	Restricted = "restricted"
	SingleNode = "single-numa-node"
)

// CPU is the name of the resource.
const CPU = "cpu"

// IsMemory says whether the memory manager hands out a resource.
func IsMemory(resource string) bool {
	return resource == "memory" || strings.HasPrefix(resource, "hugepages-")
}

// Node is a kubelet's settings and what it has left.
type Node struct {
	// Minor is the kubelet's minor version, or 0 if that is unknown. Admit then follows [AssumedMinor].
	Minor    int
	Policy   string
	PodScope bool
	// Closest is prefer-closest-numa-nodes, and FullCores is full-pcpus-only.
	Closest, FullCores bool
	// Scatter says that an option changes which CPUs are picked among the aligned ones.
	Scatter bool
	Zones   []Zone
	// Threads are in ascending order of CPU ID.
	Threads []Thread
	Devices []Device
}

// Zone is the memory manager's account of a NUMA node.
type Zone struct {
	Allocatable, Free map[string]int64
	// Group is the zones that its pinned memory spans, and empty if it has none.
	Group     zoneset.Set
	Distances []int
}

// State says who may have a CPU or a device.
type State int

// The states. Reusable is what an init container of the arriving pod had.
const (
	Free State = iota
	Reusable
	Taken
	Reserved
)

func (s State) usable() bool { return s == Free || s == Reusable }

// AnyState accepts every state.
func AnyState(State) bool { return true }

// Thread is a logical CPU. Core is the index in [Node.Threads] of its core's first thread.
type Thread struct {
	Zone, Core int
	State      State
}

// Device is a device plugin's device.
type Device struct {
	Resource string
	Zones    zoneset.Set
	// ZoneMissing says that the device names NUMA nodes, and none of them exists.
	ZoneMissing bool
	State       State
}

// Kind is when a container runs.
type Kind int

// The kinds of container.
const (
	App Kind = iota
	Init
	Sidecar
)

// Container has, in Wants, only what a manager would set aside for it.
type Container struct {
	Name  string
	Kind  Kind
	Wants map[string]int64
}

// Total returns the most of a resource that containers use at one time.
func Total(containers []Container, resource string) int64 {
	var lasting, peak int64
	for _, c := range containers {
		if c.Kind == Init {
			peak = max(peak, lasting+c.Wants[resource])
		} else {
			lasting += c.Wants[resource]
		}
	}
	return max(peak, lasting)
}

// Result has a Failure, a Doubt, or else a Placement for each container.
type Result struct {
	Placements []Placement
	Failure    *Failure
	// Doubt says why there is no telling.
	Doubt string
	// State is the node once it has admitted the pod. It is nil unless the pod fits.
	State *Run
}

// Fits says that the kubelet is sure to admit the pod.
func (r Result) Fits() bool { return r.Failure == nil && r.Doubt == "" }

// Placement is where a container's resources come from.
type Placement struct {
	// Zones is empty if nothing ties it to a zone, or there is no telling which.
	Zones zoneset.Set
	// Aligned says that the topology manager found a preferred set of zones.
	Aligned bool
}

// Cause is the step at which the kubelet gives up.
type Cause int

// The causes.
const (
	NoAffinity Cause = iota // no preferred set of zones serves every resource
	PartCore                // the CPUs are not a whole number of cores
	NoCores                 // too few whole cores are free
	Exhausted               // the node as a whole has too few CPUs or devices
	NoMemory                // the memory manager finds no zones that it may use
)

// Failure is why the kubelet rejects a pod.
type Failure struct {
	Cause Cause
	// Container is a position among the containers, or -1 for the whole pod.
	Container int
	Wants     map[string]int64
	// Widths is the number of zones that the kubelet prefers for each resource.
	Widths map[string]int
	// Affinity is the zones chosen before an allocation failed.
	Affinity zoneset.Set
	// State is the node at that moment, with what earlier containers took.
	State *Run
}

// Run is a node part of the way through an admission.
type Run struct {
	Node
	search *zoneset.Search
	// reusable is the memory of init containers, by its exact set of zones.
	reusable map[zoneset.Set]map[string]int64
	// guessed has the resources whose split among zones is not certain.
	guessed map[string]bool
	// reused says that some init container has had CPUs.
	reused bool
}

// Start returns the node as it is before any container is admitted.
func (n Node) Start(search *zoneset.Search) *Run {
	n.Threads, n.Devices, n.Zones = slices.Clone(n.Threads), slices.Clone(n.Devices), slices.Clone(n.Zones)
	for i := range n.Zones {
		n.Zones[i].Free = maps.Clone(n.Zones[i].Free)
	}
	return &Run{Node: n, search: search, reusable: map[zoneset.Set]map[string]int64{}, guessed: map[string]bool{}}
}

// Finish returns the node as the next pod finds it: what this pod's init containers had stays with this pod.
func (r *Run) Finish() Node {
	for i := range r.Threads {
		if r.Threads[i].State == Reusable {
			r.Threads[i].State = Taken
		}
	}
	for i := range r.Devices {
		if r.Devices[i].State == Reusable {
			r.Devices[i].State = Taken
		}
	}
	return r.Node
}

// Admit predicts the fate of a pod whose containers are in the kubelet's order, init containers first.
func (n Node) Admit(containers []Container, search *zoneset.Search) Result {
	result := n.Start(search).admit(containers)
	if search.Spent() {
		return Result{Doubt: "there are too many ways to combine this node's zones"}
	}
	return result
}

func (r *Run) admit(containers []Container) Result {
	// Unless it can reject or pins memory, the kubelet's choice of zones changes no verdict.
	zonesMatter := r.Policy == Restricted || r.Policy == SingleNode || slices.ContainsFunc(containers, func(c Container) bool {
		return len(memoryOf(c.Wants)) > 0
	})
	result := Result{State: r}
	var hint affinity
	for i, c := range containers {
		if r.Policy != None && (i == 0 || !r.PodScope) {
			wants, subject := c.Wants, i
			if r.PodScope {
				wants, subject = podWants(containers), -1
			}
			guess := r.firstGuessed(wants)
			if guess != "" && zonesMatter {
				return doubt(c, guess)
			}
			var widths map[string]int
			hint, widths = r.merge(wants, zonesMatter)
			if !hint.preferred && r.Policy != BestEffort {
				return Result{Failure: &Failure{Cause: NoAffinity, Container: subject, Wants: wants, Widths: widths, State: r}}
			}
			if guess != "" {
				hint = affinity{vague: true}
			}
		}
		if r.FullCores && r.reused && r.guessed[CPU] && c.Wants[CPU] > 0 {
			return doubt(c, CPU)
		}
		zones, failure := r.allocate(c, hint)
		if failure != nil {
			if hint.vague && failure.Cause == NoMemory {
				return doubt(c, "memory")
			}
			// An earlier container may have had a reserved CPU's sibling, which would leave more whole cores.
			if failure.Cause == NoCores && r.guessed[CPU] && r.Room(CPU, r.All()) >= c.Wants[CPU] {
				return doubt(c, CPU)
			}
			failure.Container, failure.Affinity, failure.State = i, hint.zones, r
			return Result{Failure: failure}
		}
		result.Placements = append(result.Placements, Placement{Zones: zones, Aligned: hint.preferred})
	}
	return result
}

func doubt(c Container, resource string) Result {
	return Result{Doubt: "what is left for container " + c.Name + " depends on which " + resource + " the kubelet picks for the containers before it"}
}

func (r *Run) firstGuessed(wants map[string]int64) string {
	for _, resource := range slices.Sorted(maps.Keys(wants)) {
		if r.guessed[resource] {
			return resource
		}
	}
	return ""
}

// podWants is what the managers ask for at pod scope. The memory manager
// overlooks a page size that no app container asks for.
func podWants(containers []Container) map[string]int64 {
	wants := map[string]int64{}
	for _, c := range containers {
		for resource := range c.Wants {
			if c.Kind == App || !IsMemory(resource) {
				wants[resource] = Total(containers, resource)
			}
		}
	}
	return wants
}

// allocate serves one container as the kubelet does: devices, then CPUs, then memory.
func (r *Run) allocate(c Container, hint affinity) (zoneset.Set, *Failure) {
	var used zoneset.Set
	for _, resource := range slices.Sorted(maps.Keys(c.Wants)) {
		if resource == CPU || IsMemory(resource) {
			continue
		}
		zones, ok := r.takeDevices(c, resource, hint.zones)
		if !ok {
			return 0, &Failure{Cause: Exhausted, Wants: map[string]int64{resource: c.Wants[resource]}}
		}
		used |= zones
	}
	cpuZones, failure := r.takeCPUs(c, hint.zones)
	if failure != nil {
		return 0, failure
	}
	memoryZones, failure := r.takeMemory(c, hint)
	if failure != nil {
		return 0, failure
	}
	if hint.vague {
		for resource := range c.Wants {
			r.guessed[resource] = true
		}
		return 0, nil
	}
	if r.firstGuessed(c.Wants) == "" {
		return used | cpuZones | memoryZones, nil
	}
	if hint.preferred {
		return hint.zones, nil
	}
	return 0, nil
}

// after is the state of a CPU or a device once c has it.
func (c Container) after() State {
	if c.Kind == Init {
		return Reusable
	}
	return Taken
}

// All returns the set of every zone.
func (n Node) All() zoneset.Set { return zoneset.First(len(n.Zones)) }

// Room returns how much of a resource the next container could have from zones.
func (r *Run) Room(resource string, zones zoneset.Set) int64 {
	if IsMemory(resource) {
		room := r.reusable[zones][resource]
		for z := range zones.All() {
			room += r.Zones[z].Free[resource]
		}
		return room
	}
	return zoneset.Need{Lots: r.lots(resource, State.usable)}.In(zones)
}

// Size returns how much of a resource zones would have with no pod on the node.
func (r *Run) Size(resource string, zones zoneset.Set) int64 {
	if IsMemory(resource) {
		return r.memoryNeed(resource, 0, func(z Zone) map[string]int64 { return z.Allocatable }).In(zones)
	}
	return zoneset.Need{Lots: r.lots(resource, func(s State) bool { return s != Reserved })}.In(zones)
}

// Strays returns the zones of what init containers left of a resource outside zones.
// The kubelet offers the next container only sets that reach all of it.
func (r *Run) Strays(resource string, zones zoneset.Set) zoneset.Set {
	var strays zoneset.Set
	for _, lot := range r.lots(resource, func(s State) bool { return s == Reusable }) {
		if lot.Zones&zones == 0 {
			strays |= lot.Zones
		}
	}
	return strays
}

// lots counts the CPUs or devices in some states by their zones, leaving out devices that have none.
func (n Node) lots(resource string, counts func(State) bool) []zoneset.Lot {
	var lots []zoneset.Lot
	add := func(zones zoneset.Set) {
		for i := len(lots) - 1; i >= 0; i-- {
			if lots[i].Zones == zones {
				lots[i].Amount++
				return
			}
		}
		lots = append(lots, zoneset.Lot{Zones: zones, Amount: 1})
	}
	if resource == CPU {
		var byZone [zoneset.Max]int64
		counted := [...]bool{Free: counts(Free), Reusable: counts(Reusable), Taken: counts(Taken), Reserved: counts(Reserved)}
		for _, t := range n.Threads {
			if counted[t.State] {
				byZone[t.Zone]++
			}
		}
		for zone, amount := range byZone[:len(n.Zones)] {
			if amount > 0 {
				lots = append(lots, zoneset.Lot{Zones: zoneset.Of(zone), Amount: amount})
			}
		}
		return lots
	}
	for _, d := range n.Devices {
		if d.Resource == resource && d.Zones != 0 && counts(d.State) {
			add(d.Zones)
		}
	}
	return lots
}
