// Package placement says what each container of a node holds, and whether that is aligned.
// The built-in rules are the only definition of misaligned: this package runs them.
package placement

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
)

// The verdicts.
const (
	Aligned    = "aligned"
	Misaligned = "misaligned"
	Shared     = "shared"
	Unknown    = "unknown"
	// Denied is a container that rules keep from being created.
	Denied = "denied"
)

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
	// Rules are those that find it misaligned, or that deny it.
	Rules []string `json:"rules,omitempty"`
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
	running, denied := map[[3]string]*query.Container{}, map[[3]string][]string{}
	for i, c := range status.Containers {
		running[[3]string{c.Namespace, c.Pod, c.Name}] = &status.Containers[i]
	}
	for _, d := range status.Denied {
		denied[[3]string{d.Namespace, d.Pod, d.Container}] = d.Rules
	}
	holdings := map[[3]string]*nrt.Container{}
	for key := range running {
		holdings[key] = nil
	}
	for key := range denied {
		holdings[key] = nil
	}
	for _, pod := range status.Ledger.Pods {
		var pool nrt.Container
		for _, held := range pod.Containers {
			key := [3]string{pod.Namespace, pod.Name, held.Name}
			if held.Name == "" {
				pool = held
				continue
			}
			if _, wanted := holdings[key]; held.Init && !wanted {
				continue // It has finished.
			}
			if len(held.CPUs) == 0 {
				held.CPUs = pool.CPUs
			}
			if len(held.Memory) == 0 {
				held.Memory = pool.Memory
			}
			holdings[key] = &held
		}
	}

	var all []Container
	j := judge{status, ruleinput.Node(nil, status.Ledger)}
	for key, held := range holdings {
		c := describe(status, key, *cmp.Or(held, &nrt.Container{}), running[key])
		if rules := denied[key]; rules != nil && running[key] == nil {
			c.Verdict, c.Rules = Denied, rules
		} else {
			j.decide(&c, running[key], held != nil)
		}
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b Container) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func zoneNames(ledger *nrt.Ledger, positions []int) []string {
	var names []string
	for _, position := range positions {
		names = append(names, ledger.Zones[position].Name)
	}
	return names
}

func describe(status *query.Status, key [3]string, held nrt.Container, live *query.Container) Container {
	c := Container{Node: status.Ledger.Node, Namespace: key[0], Pod: key[1], Name: key[2], CPUs: map[string]string{}}
	for _, zone := range status.Ledger.Zones {
		if cpus := cpuset.New(held.CPUs...).Intersection(cpuset.New(zone.CPUs...)); !cpus.IsEmpty() {
			c.CPUs[zone.Name] = cpus.String()
		}
	}
	for _, block := range held.Memory {
		c.Memory = append(c.Memory, Block{block.Resource, block.Bytes, zoneNames(status.Ledger, block.Zones)})
	}
	for _, d := range held.Devices {
		c.Devices = append(c.Devices, Device{d.Resource, d.ID, zoneNames(status.Ledger, d.Zones)})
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
