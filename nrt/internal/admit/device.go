package admit

import (
	"cmp"
	"slices"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// takeDevices takes an init container's devices, then aligned ones, then any.
// Within each of those the plugin or chance decides.
func (r *Run) takeDevices(c Container, resource string, aligned zoneset.Set) (zoneset.Set, bool) {
	var reusable, near, far []*Device
	for i := range r.Devices {
		switch d := &r.Devices[i]; {
		case d.Resource != resource || !d.State.usable():
		case d.State == Reusable:
			reusable = append(reusable, d)
		case d.Zones&aligned != 0:
			near = append(near, d)
		default:
			far = append(far, d)
		}
	}
	left := c.Wants[resource]
	if left > int64(len(reusable)+len(near)+len(far)) {
		return 0, false
	}
	var used zoneset.Set
	for _, pool := range [][]*Device{reusable, near, far} {
		// A room keeps no order of devices, and must come to the same guess.
		slices.SortStableFunc(pool, func(a, b *Device) int { return cmp.Compare(a.Zones, b.Zones) })
		count := min(left, int64(len(pool)))
		for _, d := range pool {
			if 0 < count && count < int64(len(pool)) && d.Zones != pool[0].Zones {
				r.guessed[resource] = true
			}
		}
		for _, d := range pool[:count] {
			d.State = c.after()
			if d.Zones&aligned != 0 {
				used |= d.Zones & aligned
			} else {
				used |= d.Zones
			}
		}
		left -= count
	}
	return used, true
}

// Zoneless counts the usable devices of a resource that name no zone.
func (n Node) Zoneless(resource string) int64 {
	var count int64
	for _, d := range n.Devices {
		if d.Resource == resource && d.Zones == 0 && d.State.usable() {
			count++
		}
	}
	return count
}

// ZoneMissing says whether a device of a resource, in some states, names only NUMA nodes that do not exist.
func (n Node) ZoneMissing(resource string, counts func(State) bool) bool {
	return slices.ContainsFunc(n.Devices, func(d Device) bool { return d.ZoneMissing && d.Resource == resource && counts(d.State) })
}
