//go:build linux

package plugin

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/dra"
	"github.com/topokeeper/topokeeper/policies"
)

// devices returns a container's devices, or nil if they are not known. What the kubelet holds for it, and its pod, may be nil.
func (a *Agent) devices(s *snapshot, c *containers.Container, held *nrt.Container, object *corev1.Pod) []policies.Device {
	if !s.known && s.stale == nil {
		return a.runtimeDevices(s, c)
	}
	if held == nil && object != nil && !asksForDevices(object, c.Name) {
		held = &nrt.Container{}
	}
	claimed, known := a.dra.Devices(object, c.Name, s.zoneName)
	if held == nil || !known && (object != nil && len(dra.ClaimNames(object)) > 0 || len(held.Claimed) > 0) {
		return nil
	}
	devices := make([]policies.Device, 0, len(held.Devices))
	for _, d := range held.Devices {
		device := policies.Device{Resource: d.Resource, ID: d.ID}
		for _, zone := range d.Zones {
			device.Zones = append(device.Zones, nrt.ZoneName(zone))
			device.Zone = device.Zones[0]
		}
		// Plugins for network and accelerator cards commonly name a device by its PCI address.
		if slot, ok := hardware.LocatePCI(a.o.Sysfs, strings.ToLower(d.ID)); ok {
			place(&device, s, slot)
		}
		devices = append(devices, device)
	}
	return append(devices, claimed...)
}

// asksForDevices says whether a device plugin may give the named container anything.
func asksForDevices(pod *corev1.Pod, container string) bool {
	for _, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if spec.Name != container {
			continue
		}
		for name := range spec.Resources.Limits {
			if strings.Contains(string(name), "/") {
				return true
			}
		}
		return false
	}
	return true
}

// runtimeDevices serves a machine without a kubelet: the container's CDI devices, and its device files that lead to a PCI device.
func (a *Agent) runtimeDevices(s *snapshot, c *containers.Container) []policies.Device {
	devices := []policies.Device{}
	for _, node := range c.Devices {
		if slot, ok := hardware.LocateDeviceNode(a.o.Sysfs, node.Block, node.Major, node.Minor); ok {
			device := policies.Device{ID: node.Path}
			place(&device, s, slot)
			devices = append(devices, device)
		}
	}
	for _, name := range c.CDIDevices {
		kind, id, _ := strings.Cut(name, "=")
		devices = append(devices, policies.Device{Resource: kind, ID: id})
	}
	return devices
}

// place completes a device from sysfs. A zone that its plugin reported stands.
func place(device *policies.Device, s *snapshot, slot hardware.Slot) {
	device.PCIeRoot = slot.Root
	if zone, ok := s.zoneName(slot.KernelID); ok && device.Zone == "" {
		device.Zone, device.Zones = zone, []string{zone}
	}
}
