package objects

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/policies/input"
)

// DefaultNUMAAttributes returns the device attributes that are known to hold a NUMA node, in the order that they are tried.
// A name without a domain is in the domain of the device's driver.
func DefaultNUMAAttributes() []string {
	return []string{"resource.kubernetes.io/numaNode", "dra.net/numaNode", "dra.cpu/numaNodeID", "numaNode", "numa"}
}

// Inventory joins DRA allocations with the ResourceSlices and DeviceTaintRules that describe their devices.
// It takes objects of any API version. Once filled, it may be read concurrently.
type Inventory struct {
	numaAttributes []string
	pools          map[deviceID]*devicePool
	// ruleTaints is keyed by selector, in which "" matches anything.
	ruleTaints map[deviceID][]input.Taint
}

type deviceID struct{ driver, pool, device string }

type devicePool struct {
	generation int64
	devices    map[string]sliceDevice
}

type sliceDevice struct {
	numaNodes []int
	pcieRoots []string
	taints    []input.Taint
}

// NewInventory returns an empty inventory. With no attributes it uses [DefaultNUMAAttributes].
func NewInventory(numaAttributes []string) *Inventory {
	if len(numaAttributes) == 0 {
		numaAttributes = DefaultNUMAAttributes()
	}
	return &Inventory{numaAttributes: numaAttributes, pools: map[deviceID]*devicePool{}, ruleTaints: map[deviceID][]input.Taint{}}
}

// Add takes in a ResourceSlice or a DeviceTaintRule, and ignores other kinds.
func (v *Inventory) Add(object map[string]any) error {
	switch groupKind(object) {
	case "resource.k8s.io/ResourceSlice":
		return v.addSlice(place{value: object}.at("spec"))
	case "resource.k8s.io/DeviceTaintRule":
		return v.addRule(place{value: object}.at("spec"))
	}
	return nil
}

func (p place) decode(into any) error {
	if err := json.Unmarshal([]byte(jsonText(p.value)), into); err != nil {
		return fmt.Errorf("%s has a value of the wrong type: %w", p.path, err)
	}
	return nil
}

type deviceSpec struct {
	Name       string
	Attributes map[string]deviceAttribute
	Taints     []input.Taint
	// Basic holds all but the name in v1beta1.
	Basic *deviceSpec
}

type deviceAttribute struct {
	Int     *int64
	Ints    []int64
	String  string
	Strings []string
}

// attribute finds a name that may be written with or without the driver's own domain.
func (d deviceSpec) attribute(driver, name string) deviceAttribute {
	bare := strings.TrimPrefix(name, driver+"/")
	if value, ok := d.Attributes[bare]; ok {
		return value
	}
	return d.Attributes[driver+"/"+bare]
}

func (v *Inventory) addSlice(p place) error {
	var spec struct {
		Driver string
		Pool   struct {
			Name       string
			Generation int64
		}
		Devices []deviceSpec
	}
	if err := p.decode(&spec); err != nil {
		return err
	}
	id := deviceID{driver: spec.Driver, pool: spec.Pool.Name}
	pool := v.pools[id]
	if pool == nil || pool.generation < spec.Pool.Generation {
		pool = &devicePool{generation: spec.Pool.Generation, devices: map[string]sliceDevice{}}
		v.pools[id] = pool
	}
	if pool.generation > spec.Pool.Generation {
		return nil
	}
	for _, device := range spec.Devices {
		details := *cmp.Or(device.Basic, &device)
		root := details.attribute(spec.Driver, "resource.kubernetes.io/pcieRoot")
		if root.String != "" {
			root.Strings = []string{root.String}
		}
		pool.devices[device.Name] = sliceDevice{
			numaNodes: v.numaNodes(spec.Driver, details),
			pcieRoots: root.Strings,
			taints:    details.Taints,
		}
	}
	return nil
}

func (v *Inventory) numaNodes(driver string, device deviceSpec) []int {
	for _, name := range v.numaAttributes {
		attribute := device.attribute(driver, name)
		values := attribute.Ints
		if attribute.Int != nil {
			values = []int64{*attribute.Int}
		}
		var nodes []int
		for _, value := range values {
			if value >= 0 { // The kernel's -1 means no affinity.
				nodes = append(nodes, int(value))
			}
		}
		if nodes != nil {
			return nodes
		}
	}
	return nil
}

func (v *Inventory) addRule(p place) error {
	var spec struct {
		DeviceSelector *struct {
			Driver, Pool, Device string
			// Up to 1.34 a rule may also select by class or with CEL. What it then matches is unknown.
			DeviceClassName string
			Selectors       []any
		}
		Taint input.Taint
	}
	if err := p.decode(&spec); err != nil {
		return err
	}
	if s := spec.DeviceSelector; s != nil && s.DeviceClassName == "" && len(s.Selectors) == 0 {
		id := deviceID{s.Driver, s.Pool, s.Device}
		v.ruleTaints[id] = append(v.ruleTaints[id], spec.Taint)
	}
	return nil
}

// Allocation is a device as a claim's status names it.
type Allocation struct {
	Claim string `json:"-"`
	// Request is "request" or "request/subrequest".
	Request     string
	Driver      string
	Pool        string
	Device      string
	Tolerations []input.Toleration
}

// Allocations returns the devices allocated to an object, if it is a ResourceClaim.
func Allocations(object map[string]any) ([]Allocation, error) {
	if groupKind(object) != "resource.k8s.io/ResourceClaim" {
		return nil, nil
	}
	root := place{value: object}
	var results []Allocation
	if err := root.at("status", "allocation", "devices", "results").decode(&results); err != nil {
		return nil, err
	}
	for i := range results {
		results[i].Claim = root.at("metadata", "name").text()
	}
	return results, nil
}

// Describe returns an allocated device as rules see it. One that is in no known slice has only the taints of rules.
// zoneName gives the zone of the kernel's NUMA node, if there is one.
func (v *Inventory) Describe(a Allocation, zoneName func(kernelID int) (string, bool)) input.Device {
	var listed sliceDevice
	if pool := v.pools[deviceID{driver: a.Driver, pool: a.Pool}]; pool != nil {
		listed = pool.devices[a.Device]
	}
	device := input.Device{
		ID: a.Device, Driver: a.Driver, Pool: a.Pool, Claim: a.Claim,
		PCIeRoot: cmp.Or(listed.pcieRoots...), PCIeRoots: listed.pcieRoots,
		Taints: slices.Clone(listed.taints), Tolerations: a.Tolerations,
	}
	for _, node := range listed.numaNodes {
		if name, ok := zoneName(node); ok {
			device.Zones = append(device.Zones, name)
		}
	}
	device.Zone = cmp.Or(device.Zones...)
	for _, driver := range [...]string{"", a.Driver} {
		for _, pool := range [...]string{"", a.Pool} {
			for _, name := range [...]string{"", a.Device} {
				device.Taints = append(device.Taints, v.ruleTaints[deviceID{driver, pool, name}]...)
			}
		}
	}
	return device
}

// Devices returns all the devices in the slices, sorted by driver, pool and name.
func (v *Inventory) Devices(zoneName func(kernelID int) (string, bool)) []input.Device {
	var devices []input.Device
	for _, id := range slices.SortedFunc(maps.Keys(v.pools), func(a, b deviceID) int {
		return cmp.Or(cmp.Compare(a.driver, b.driver), cmp.Compare(a.pool, b.pool))
	}) {
		for _, name := range slices.Sorted(maps.Keys(v.pools[id].devices)) {
			devices = append(devices, v.Describe(Allocation{Driver: id.driver, Pool: id.pool, Device: name}, zoneName))
		}
	}
	return devices
}
