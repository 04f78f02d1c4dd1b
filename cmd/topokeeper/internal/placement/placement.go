// Package placement compares what the kubelet promised each container with its live cgroup.
package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
)

// The verdicts.
const (
	Aligned    = "aligned"
	Misaligned = "misaligned"
	Shared     = "shared"
	Unknown    = "unknown"
)

// mostlyLocal is the share of unpinned memory that must be near the CPUs. Shared libraries keep it from being all.
const mostlyLocal = 0.8

// Container is one container's resources and the verdict on them.
type Container struct {
	Node      string `json:"node"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Name      string `json:"name"`
	// CPUs maps a zone to the exclusive CPUs there.
	CPUs    map[string]string `json:"cpus,omitempty"`
	Memory  []Block           `json:"memory,omitempty"`
	Devices []Device          `json:"devices,omitempty"`
	// Cgroup is absent unless it was read.
	Cgroup  *Cgroup `json:"cgroup,omitempty"`
	Verdict string  `json:"verdict"`
	// How says what is misaligned or unknown.
	How []string `json:"how,omitempty"`
}

// Block is pinned memory.
type Block struct {
	Resource string   `json:"resource"`
	Bytes    int64    `json:"bytes"`
	Zones    []string `json:"zones"`
}

// Device has a device plugin's resource or a DRA driver as its Kind.
type Device struct {
	Kind  string   `json:"kind"`
	ID    string   `json:"id"`
	Zones []string `json:"zones,omitempty"`
}

// Cgroup is where the kernel lets a container run and allocate.
type Cgroup struct {
	CPUs        string   `json:"cpus"`
	MemoryZones []string `json:"memoryZones"`
}

// Of returns the containers that the kubelet or the runtime knows, in order of their names.
func Of(status *query.Status) []Container {
	ledger := status.Ledger
	running := map[[3]string]*query.Container{}
	for i, c := range status.Containers {
		running[[3]string{c.Namespace, c.Pod, c.Name}] = &status.Containers[i]
	}
	var all []Container
	for _, pod := range ledger.Pods {
		var pool nrt.Container
		for _, held := range pod.Containers {
			key := [3]string{pod.Namespace, pod.Name, held.Name}
			live := running[key]
			delete(running, key)
			if held.Name == "" {
				pool = held
				continue
			}
			if held.Init && live == nil {
				continue
			}
			j := judge{ledger: ledger, live: live, pooled: len(held.CPUs) == 0 && len(pool.CPUs) > 0}
			if j.pooled {
				held.CPUs = pool.CPUs
			}
			if len(held.Memory) == 0 {
				held.Memory = pool.Memory
			}
			j.held, j.Container = held, describe(status, key, held, live)
			all = append(all, j.decide())
		}
	}
	for key, live := range running {
		c := describe(status, key, nrt.Container{}, live)
		c.Verdict, c.How = Unknown, []string{"the kubelet does not list it"}
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b Container) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func names(zones []int) []string {
	var all []string
	for _, zone := range zones {
		all = append(all, nrt.ZoneName(zone))
	}
	return all
}

func describe(status *query.Status, key [3]string, held nrt.Container, live *query.Container) Container {
	c := Container{Node: status.Ledger.Node, Namespace: key[0], Pod: key[1], Name: key[2], CPUs: map[string]string{}}
	for _, zone := range status.Ledger.Zones {
		if cpus := cpuset.New(held.CPUs...).Intersection(cpuset.New(zone.CPUs...)); !cpus.IsEmpty() {
			c.CPUs[zone.Name] = cpus.String()
		}
	}
	for _, block := range held.Memory {
		c.Memory = append(c.Memory, Block{block.Resource, block.Bytes, names(block.Zones)})
	}
	for _, d := range held.Devices {
		c.Devices = append(c.Devices, Device{d.Resource, d.ID, names(d.Zones)})
	}
	for _, claimed := range held.Claimed {
		device := Device{Kind: claimed.Driver, ID: claimed.Device}
		for _, d := range status.DRADevices {
			if d.Driver == claimed.Driver && d.Pool == claimed.Pool && d.ID == claimed.Device {
				device.Zones = d.Zones
			}
		}
		c.Devices = append(c.Devices, device)
	}
	if live != nil && live.Live {
		c.Cgroup = &Cgroup{cpuset.New(live.CPUs...).String(), live.MemoryZones}
	}
	return c
}

// Zones returns the zones of a container's exclusive CPUs, pinned memory and devices.
func (c Container) Zones() []string {
	zones := slices.Collect(maps.Keys(c.CPUs))
	for _, block := range c.Memory {
		zones = append(zones, block.Zones...)
	}
	for _, d := range c.Devices {
		zones = append(zones, d.Zones...)
	}
	slices.SortFunc(zones, CompareZones)
	return slices.Compact(zones)
}

// CompareZones puts node-2 before node-10.
func CompareZones(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

type judge struct {
	Container
	ledger *nrt.Ledger
	held   nrt.Container
	live   *query.Container
	// pooled says that its CPUs are its pod's, of which it may have any part.
	pooled         bool
	faults, doubts []string
}

func (j *judge) fault(format string, args ...any) {
	j.faults = append(j.faults, fmt.Sprintf(format, args...))
}

func (j *judge) decide() Container {
	j.checkPromise()
	switch {
	case j.live == nil:
		j.doubts = append(j.doubts, "the runtime does not list it")
	case j.Cgroup == nil:
		j.doubts = append(j.doubts, "its cgroup could not be read")
	default:
		j.checkCgroup()
	}
	switch {
	case j.faults != nil:
		j.Verdict, j.How = Misaligned, j.faults
	case j.doubts != nil:
		j.Verdict, j.How = Unknown, j.doubts
	case len(j.CPUs) == 0:
		j.Verdict = Shared
	default:
		j.Verdict = Aligned
	}
	return j.Container
}

func list(zones []string) string { return strings.Join(zones, "+") }

// home returns the zones of its exclusive CPUs.
func (j *judge) home() []string { return slices.SortedFunc(maps.Keys(j.CPUs), CompareZones) }

// near says whether a zone is one of home, or has no CPUs and is no nearer to any other zone's.
func (j *judge) near(name string) bool {
	i := slices.IndexFunc(j.ledger.Zones, func(z nrt.Zone) bool { return z.Name == name })
	if i < 0 || len(j.ledger.Zones[i].CPUs) > 0 {
		return j.CPUs[name] != ""
	}
	least, ours := 0, false
	for other, distance := range j.ledger.Zones[i].Distances {
		if zone := j.ledger.Zones[other]; len(zone.CPUs) > 0 && (least == 0 || distance <= least) {
			ours = j.CPUs[zone.Name] != "" || ours && distance == least
			least = distance
		}
	}
	return ours
}

// checkPromise looks at whether what the kubelet handed out belongs together.
func (j *judge) checkPromise() {
	home := j.home()
	if len(home) == 0 {
		return
	}
	var sizes []int
	for _, zone := range j.ledger.Zones {
		sizes = append(sizes, len(zone.CPUs))
	}
	slices.Sort(sizes)
	needed := 0
	for left := len(j.held.CPUs); left > 0 && needed < len(sizes); needed++ {
		left -= sizes[len(sizes)-1-needed]
	}
	if len(home) > needed {
		j.fault("its CPUs span %d zones and would fit in %d", len(home), needed)
	}
	if len(j.Memory) > 0 && slices.ContainsFunc(j.Memory[0].Zones, func(zone string) bool { return !j.near(zone) }) {
		j.fault("its memory is in %s, its CPUs in %s", list(j.Memory[0].Zones), list(home))
	}
	for _, d := range j.Devices {
		switch {
		case len(j.ledger.Zones) == 1:
		case len(d.Zones) == 0:
			j.doubts = append(j.doubts, fmt.Sprintf("%s %s reports no zone", d.Kind, d.ID))
		case !slices.ContainsFunc(d.Zones, j.near):
			j.fault("%s %s is in %s, its CPUs in %s", d.Kind, d.ID, list(d.Zones), list(home))
		}
	}
}

// checkCgroup looks at whether the kernel keeps the kubelet's promise.
func (j *judge) checkCgroup() {
	assigned, actual := cpuset.New(j.held.CPUs...), cpuset.New(j.live.CPUs...)
	switch {
	case assigned.IsEmpty():
		// Until it is settled, the kubelet has yet to move it off CPUs that have just been given away.
		if j.live.Settled {
			for _, overlap := range j.live.Overlaps {
				j.fault("it may run on CPUs %s of %s", cpuset.New(overlap.CPUs...), overlap.Owner)
			}
		}
	case !actual.Equals(assigned) && (!j.pooled || !actual.IsSubsetOf(assigned)):
		j.fault("it runs on CPUs %s, but was given %s", actual, assigned)
	}
	allowed := slices.SortedFunc(slices.Values(j.Cgroup.MemoryZones), CompareZones)
	switch {
	case len(j.Memory) > 0:
		// The kernel drops a zone that has no memory from the set, so fewer zones are no fault.
		if slices.ContainsFunc(allowed, func(zone string) bool { return !slices.Contains(j.Memory[0].Zones, zone) }) {
			j.fault("it may take memory from %s, but was given %s", list(allowed), list(j.Memory[0].Zones))
		}
	case assigned.IsEmpty() || !slices.ContainsFunc(allowed, func(zone string) bool { return !j.near(zone) }):
	case !slices.ContainsFunc(allowed, j.near):
		j.fault("it may take memory only from %s, and its CPUs are in %s", list(allowed), list(j.home()))
	case j.live.Locality == nil || len(j.live.Locality.Memory) == 0:
		j.doubts = append(j.doubts, "its memory is not pinned, and where it lies was not measured")
	default:
		local := 0.0
		for zone, share := range j.live.Locality.Memory {
			if j.near(zone) {
				local += share
			}
		}
		if local < mostlyLocal {
			j.fault("its memory is not pinned, and %.0f%% of it is away from its CPUs", 100*(1-local))
		}
	}
}
