package scheduling

import (
	"cmp"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/test/sim"
)

// Admit does what a kubelet with the given state does with a new pod: it returns the pod with its
// placement, or the reason for rejecting it.
//
// It shares no code with topokeeper's model, which it is there to check. It tries every set of zones, as the
// kubelet does. It knows single-numa-node and restricted, both scopes, full-pcpus-only and plain
// init containers. It takes memory to be plentiful, and CPU requests to be whole.
func Admit(shape sim.Shape, state sim.State, object *corev1.Pod) (pod sim.Pod, reason string) {
	a := admission{shape: shape, state: state, cpus: map[int]use{0: taken}, gpus: map[string]use{}}
	for _, running := range state.Pods {
		for _, c := range running.Containers {
			a.mark(c, taken)
		}
	}
	pinned := object.Status.QOSClass == corev1.PodQOSGuaranteed
	var wants []want
	var whole want
	for i, c := range slices.Concat(object.Spec.Containers, object.Spec.InitContainers) {
		gpus := c.Resources.Limits[sim.GPU]
		w := want{name: c.Name, init: i >= len(object.Spec.Containers), gpus: int(gpus.Value())}
		if pinned {
			w.cpus = int(c.Resources.Limits.Cpu().Value())
		}
		if pinned && !state.NoMemoryManager {
			w.memory = c.Resources.Limits.Memory().Value()
		}
		if wants = append(wants, w); w.init {
			whole.cpus, whole.gpus = max(whole.cpus, w.cpus), max(whole.gpus, w.gpus)
		} else {
			whole.cpus, whole.gpus, whole.memory = whole.cpus+w.cpus, whole.gpus+w.gpus, whole.memory+w.memory
		}
	}
	apps := len(object.Spec.Containers)
	pod = sim.Pod{Namespace: object.Namespace, Name: object.Name, UID: string(object.UID)}
	zones := a.choose(whole)
	for _, w := range slices.Concat(wants[apps:], wants[:apps]) {
		if state.Scope != "pod" {
			zones = a.choose(w)
		}
		if zones == 0 {
			return pod, "TopologyAffinityError"
		}
		if state.CPUOptions["full-pcpus-only"] == "true" && (w.cpus%2 != 0 || w.cpus > a.physicalCPUs()) {
			return pod, "SMTAlignmentError"
		}
		c := sim.Container{Name: w.name, Init: w.init, CPUs: a.pickCPUs(zones, w.cpus), GPUs: a.pickGPUs(zones, w.gpus), Memory: w.memory, Zone: bits.TrailingZeros(zones)}
		if pod.Containers = append(pod.Containers, c); w.init {
			a.mark(c, reusable)
		} else {
			a.mark(c, taken)
		}
	}
	return pod, ""
}

type want struct {
	name       string
	init       bool
	cpus, gpus int
	memory     int64
}

type use int

const (
	free use = iota
	reusable
	taken
)

type admission struct {
	shape sim.Shape
	state sim.State
	cpus  map[int]use
	gpus  map[string]use
}

func (a *admission) mark(c sim.Container, as use) {
	for _, cpu := range c.CPUs {
		a.cpus[cpu] = as
	}
	for _, gpu := range c.GPUs {
		a.gpus[gpu] = as
	}
}

// in returns the CPUs and GPUs of a mask of zones that are in one of the given uses.
func (a *admission) in(zones uint, uses ...use) (cpus []int, gpus []string) {
	for _, u := range uses {
		for zone := range a.shape.Zones {
			if zones&(1<<zone) == 0 {
				continue
			}
			cpus = append(cpus, slices.DeleteFunc(a.shape.ZoneCPUs(zone), func(cpu int) bool { return a.cpus[cpu] != u })...)
			for n := range a.shape.GPUs {
				if gpu := sim.GPUName(zone, n); a.gpus[gpu] == u {
					gpus = append(gpus, gpu)
				}
			}
		}
	}
	return cpus, gpus
}

// choose returns the lowest mask of zones that every resource prefers, or 0. A resource prefers the
// fewest zones that could serve it on an empty node, and only those with all that an init container had of it.
func (a *admission) choose(w want) uint {
	all := uint(1)<<a.shape.Zones - 1
	if w.cpus+w.gpus == 0 {
		return all
	}
	for zones := uint(1); zones <= all; zones++ {
		width := bits.OnesCount(zones)
		cpus, gpus := a.in(zones, free, reusable)
		strayCPUs, strayGPUs := a.in(all&^zones, reusable)
		serves := func(wanted, perZone, usable, strays int) bool {
			return wanted == 0 || width == (wanted+perZone-1)/perZone && wanted <= usable && strays == 0
		}
		narrowOnly := a.state.Policy == "single-numa-node" || w.memory > 0
		if (width == 1 || !narrowOnly) && serves(w.cpus, a.shape.CPUs, len(cpus), len(strayCPUs)) && serves(w.gpus, a.shape.GPUs, len(gpus), len(strayGPUs)) {
			return zones
		}
	}
	return 0
}

// physicalCPUs leaves out CPU 1, whose sibling is reserved.
func (a *admission) physicalCPUs() int {
	cpus, _ := a.in(^uint(0), free)
	return len(slices.DeleteFunc(cpus, func(cpu int) bool { return cpu == 1 }))
}

// pickCPUs takes whole zones, then whole cores, then single threads, each from where the fewest are left.
func (a *admission) pickCPUs(zones uint, count int) []int {
	pool, _ := a.in(zones, free, reusable)
	var picked []int
	for _, size := range []int{a.shape.CPUs, 2, 1} {
		left := func(cpu, size int) []int {
			return slices.DeleteFunc(slices.Clone(pool), func(other int) bool { return other/size != cpu/size })
		}
		for _, cpu := range slices.SortedFunc(slices.Values(pool), func(x, y int) int {
			return cmp.Or(len(left(x, a.shape.CPUs))-len(left(y, a.shape.CPUs)), x/a.shape.CPUs-y/a.shape.CPUs, len(left(x, 2))-len(left(y, 2)), x-y)
		}) {
			if unit := left(cpu, size); len(unit) == size && len(picked)+size <= count {
				picked, pool = append(picked, unit...), slices.DeleteFunc(pool, func(other int) bool { return slices.Contains(unit, other) })
			}
		}
	}
	slices.Sort(picked)
	return picked
}

func (a *admission) pickGPUs(zones uint, count int) []string {
	_, pool := a.in(zones, reusable, free)
	return pool[:count]
}
