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
		} else {
			merged = append(merged, device)
		}
	}
	return merged
}

func listedDevices(entries []*podresources.ContainerDevices, at positions) []Device {
	var devices []Device
	for _, entry := range entries {
		zones := at.ofTopology(entry.GetTopology())
		for _, id := range entry.GetDeviceIds() {
			devices = append(devices, Device{Resource: entry.GetResourceName(), ID: id, Zones: zones})
		}
	}
	return mergeDevices(devices)
}

// knownDevices returns the devices that are offered or held, and completes the pods' entries from them.
// The kubelet offers only healthy devices, so one that is only held is unhealthy.
func knownDevices(r *Reading, at positions, pods []Pod) []Device {
	offered := listedDevices(r.Allocatable.GetDevices(), at)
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
		for _, i := range device.Zones {
			amount := zones[i].Resources[device.Resource]
			if !device.Unhealthy {
				amount.Capacity++
				amount.Allocatable++
				if !held[[2]string{device.Resource, device.ID}] {
					amount.Available++
				}
			}
			zones[i].Resources[device.Resource] = amount
		}
	}
}
