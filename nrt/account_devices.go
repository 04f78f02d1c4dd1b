package nrt

import (
	"cmp"
	"slices"

	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

func compareDevices(a, b Device) int {
	return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.ID, b.ID))
}

// mergeDevices makes one entry of each device, which the kubelet repeats for each of its NUMA nodes.
// The first entry of a device gives its health.
func mergeDevices(devices []Device) []Device {
	slices.SortStableFunc(devices, compareDevices)
	merged := devices[:0]
	for _, device := range devices {
		if last := len(merged) - 1; last >= 0 && compareDevices(merged[last], device) == 0 {
			merged[last].Zones = sortedSet(slices.Concat(merged[last].Zones, device.Zones))
			merged[last].ZoneMissing = len(merged[last].Zones) == 0 && (merged[last].ZoneMissing || device.ZoneMissing)
		} else {
			merged = append(merged, device)
		}
	}
	return merged
}

func listedDevices(entries []*podresources.ContainerDevices, positions zonePositions) []Device {
	var devices []Device
	for _, entry := range entries {
		zones := positions.ofTopology(entry.GetTopology())
		missing := len(zones) == 0 && len(entry.GetTopology().GetNodes()) > 0
		for _, id := range entry.GetDeviceIds() {
			devices = append(devices, Device{Resource: entry.GetResourceName(), ID: id, Zones: zones, ZoneMissing: missing})
		}
	}
	return mergeDevices(devices)
}

// knownDevices returns the devices that are offered or held, and completes the pods' entries from them.
// The kubelet offers only healthy devices, so one that is only held is unhealthy.
func knownDevices(r *Reading, positions zonePositions, pods []Pod) []Device {
	offered := listedDevices(r.Allocatable.GetDevices(), positions)
	var unhealthy []Device
	for _, pod := range pods {
		for _, container := range pod.Containers {
			for i, device := range container.Devices {
				if j, found := slices.BinarySearchFunc(offered, device, compareDevices); found {
					container.Devices[i] = offered[j]
				} else {
					container.Devices[i].Unhealthy = true
					unhealthy = append(unhealthy, container.Devices[i])
				}
			}
		}
	}
	return mergeDevices(append(offered, unhealthy...))
}

// accountDevices counts a device in each of its zones: taking it from one takes it from all.
func accountDevices(zones []Zone, devices []Device, pods []Pod) {
	held := map[[2]string]bool{}
	for _, pod := range pods {
		for _, container := range pod.Containers {
			for _, device := range container.Devices {
				held[[2]string{device.Resource, device.ID}] = true
			}
		}
	}
	for _, device := range devices {
		for _, position := range device.Zones {
			amount := zones[position].Resources[device.Resource]
			if !device.Unhealthy {
				amount.Capacity++
				amount.Allocatable++
				if !held[[2]string{device.Resource, device.ID}] {
					amount.Available++
				}
			}
			zones[position].Resources[device.Resource] = amount
		}
	}
}
