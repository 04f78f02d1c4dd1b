package sim

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const stagedSuffix = ".staged"

type object = map[string]any

func configuration(state State) object {
	config := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"topologyManagerPolicy": state.Policy, "topologyManagerScope": state.Scope, "cpuManagerReconcilePeriod": "500ms",
	}
	if !state.NoCPUManager {
		config["cpuManagerPolicy"], config["cpuManagerPolicyOptions"] = "static", state.CPUOptions
	}
	if !state.NoMemoryManager {
		config["memoryManagerPolicy"] = "Static"
	}
	return config
}

// files returns the contents of the kubelet's directory, in the real formats.
func (s Shape) files(state State) (map[string][]byte, error) {
	pods := slices.Concat(state.Pods, state.Finished)
	cpus, memory := map[string]object{}, map[string]object{}
	enter := func(entries map[string]object, pod Pod, c Container, value any) {
		if entries[pod.UID] == nil {
			entries[pod.UID] = object{}
		}
		entries[pod.UID][c.Name] = value
	}
	charged := make([]int64, s.Zones)
	assignments := make([]int, s.Zones)
	var devices []object
	for _, pod := range pods {
		for _, c := range pod.Containers {
			if len(c.CPUs) > 0 && !c.ClaimsCPUs {
				enter(cpus, pod, c, list(c.CPUs))
			}
			if c.Memory > 0 {
				enter(memory, pod, c, []object{{"numaAffinity": []int{c.Zone}, "type": "memory", "size": c.Memory}})
				charged[c.Zone] += c.Memory
				assignments[c.Zone]++
			}
			if len(c.GPUs) > 0 {
				ids := map[int][]string{}
				for _, id := range c.GPUs {
					ids[gpuZone(id)] = append(ids[gpuZone(id)], id)
				}
				devices = append(devices, object{"PodUID": pod.UID, "ContainerName": c.Name, "ResourceName": GPU, "DeviceIDs": ids})
			}
		}
	}
	machine := map[int]object{}
	for zone, bytes := range charged {
		table := object{"total": ZoneMemory, "allocatable": AllocatableMemory(zone), "reserved": bytes, "free": AllocatableMemory(zone) - bytes}
		machine[zone] = object{"numberOfAssignments": assignments[zone], "memoryMap": object{"memory": table}, "cells": []int{zone}}
	}
	if state.NoMemoryManager {
		clear(machine)
	}
	var healthy []string
	for _, device := range s.offer(state).GetDevices() {
		healthy = append(healthy, device.GetDeviceIds()...)
	}

	files := map[string][]byte{}
	for name, content := range map[string]object{
		"config.yaml":          configuration(state),
		"cpu_manager_state":    {"policyName": "static", "defaultCpuSet": list(s.sharedPool(pods)), "entries": cpus, "checksum": 1},
		"memory_manager_state": {"policyName": "Static", "machineState": machine, "entries": memory, "checksum": 1},
		"device-plugins/kubelet_internal_checkpoint": {
			"Data": object{"PodDeviceEntries": devices, "RegisteredDevices": object{GPU: healthy}}, "Checksum": 1,
		},
	} {
		var err error
		if files[name], err = json.Marshal(content); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// stage writes the files that have changed beside their places, and returns those places.
func (k *Kubelet) stage(files map[string][]byte) ([]string, error) {
	var paths []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if bytes.Equal(files[name], k.written[name]) {
			continue
		}
		path := filepath.Join(k.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path+stagedSuffix, files[name], 0o644); err != nil {
			return nil, err
		}
		k.written[name], paths = files[name], append(paths, path)
	}
	return paths, nil
}
