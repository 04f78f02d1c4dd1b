package snapshot

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// devices returns a container's devices, or nil if they are not known. What the kubelet holds for it may be nil.
func (s *Snapshot) devices(c Observed, held *nrt.Container) []input.Device {
	if s.Kubelet == KubeletAbsent {
		return s.runtimeDevices(c)
	}
	if held == nil && c.Object != nil && !asksForDevices(c.Object, c.Name) {
		held = &nrt.Container{}
	}
	if held == nil || !c.ClaimsKnown && (c.Object != nil && len(ruleinput.ClaimNames(c.Object)) > 0 || len(held.Claimed) > 0) {
		return nil
	}
	devices := make([]input.Device, 0, len(held.Devices))
	for _, d := range held.Devices {
		device := input.Device{Resource: d.Resource, ID: d.ID}
		for _, position := range d.Zones {
			device.Zones = append(device.Zones, s.Ledger.Zones[position].Name)
			device.Zone = device.Zones[0]
		}
		// Plugins for network and accelerator cards commonly name a device by its PCI address.
		if slot, ok := c.LocatePCI(strings.ToLower(d.ID)); ok {
			s.addSlot(&device, slot)
		}
		devices = append(devices, device)
	}
	return append(devices, c.Claimed...)
}

// asksForDevices says whether a device plugin may give the named container anything.
func asksForDevices(pod *corev1.Pod, container string) bool {
	spec, _ := ruleinput.Spec(pod, container)
	if spec == nil {
		return true
	}
	for name := range spec.Resources.Limits {
		if strings.Contains(string(name), "/") {
			return true
		}
	}
	return false
}

// runtimeDevices serves a machine without a kubelet: the container's CDI devices, and its device files that lead to a PCI device.
func (s *Snapshot) runtimeDevices(c Observed) []input.Device {
	devices := []input.Device{}
	for _, file := range c.Devices {
		if slot, ok := c.LocateFile(file); ok {
			device := input.Device{ID: file.Path}
			s.addSlot(&device, slot)
			devices = append(devices, device)
		}
	}
	for _, name := range c.CDIDevices {
		kind, id, _ := strings.Cut(name, "=")
		devices = append(devices, input.Device{Resource: kind, ID: id})
	}
	return devices
}

// addSlot completes a device from sysfs. A zone that its plugin reported is kept.
func (s *Snapshot) addSlot(device *input.Device, slot hardware.Slot) {
	device.PCIeRoot = slot.Root
	if zone, ok := s.ZoneName(slot.KernelID); ok && device.Zone == "" {
		device.Zone, device.Zones = zone, []string{zone}
	}
}
