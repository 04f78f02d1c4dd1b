package kubelet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/buger/jsonparser"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
)

// entryCache keeps each pod's decoded part of a checkpoint. The kubelet rewrites the whole
// file for one pod, and with 250 pods decoding all of it again would add 2 ms to each change.
type entryCache[T any] map[string]*cachedEntry[T]

type cachedEntry[T any] struct {
	uid   string
	text  []byte
	value T
}

// parse returns the members of an "entries" object by pod UID, and decodes only those whose text is new.
func (c *entryCache[T]) parse(object []byte, decode func([]byte) (T, error)) (map[string]T, error) {
	if *c == nil {
		*c = entryCache[T]{}
	}
	pods := make(map[string]T, len(*c)+1)
	var err error
	if object != nil {
		err = jsonparser.ObjectEach(object, func(uid, text []byte, _ jsonparser.ValueType, _ int) error {
			known := (*c)[string(uid)]
			if known == nil || !bytes.Equal(known.text, text) {
				value, err := decode(text)
				if err != nil {
					return err
				}
				known = &cachedEntry[T]{string(uid), bytes.Clone(text), value}
				(*c)[known.uid] = known
			}
			pods[known.uid] = known.value
			return nil
		})
	}
	if len(*c) > len(pods) {
		maps.DeleteFunc(*c, func(uid string, _ *cachedEntry[T]) bool {
			_, kept := pods[uid]
			return !kept
		})
	}
	return pods, err
}

var errUnknownForm = errors.New("its form is not one that this version of topokeeper knows")

// managerState holds the text of each member of the CPU or the memory manager's checkpoint. A null member is absent.
type managerState map[string][]byte

func splitState(data []byte) (managerState, error) {
	state := managerState{}
	err := jsonparser.ObjectEach(data, func(name, value []byte, kind jsonparser.ValueType, _ int) error {
		if kind != jsonparser.Null {
			state[string(name)] = value
		}
		return nil
	})
	if err != nil || state["data"] == nil {
		return state, err
	}
	// From 1.37 the state is JSON inside this string, and the members beside it are a partial copy.
	if data, err = jsonparser.Unescape(state["data"], nil); err != nil {
		return nil, err
	}
	return splitState(data)
}

// check tells an empty node from a form that keeps its pods elsewhere. Every known form has the member named always.
func (s managerState) check(always string) error {
	if _, found := s[always]; !found {
		return errUnknownForm
	}
	if s["entries"] != nil || s["podEntries"] != nil {
		return nil
	}
	for name, text := range s {
		if name != always && bytes.ContainsAny(text, "{[") && bytes.ContainsRune(text, '"') {
			return errUnknownForm
		}
	}
	return nil
}

// addPools decodes "podEntries", and enters each pod's pool under the container name "".
func addPools[T any](pods map[string]map[string]T, text []byte, member string, decode func([]byte) (T, error)) error {
	if text == nil {
		return nil
	}
	var pools map[string]map[string]json.RawMessage
	if err := json.Unmarshal(text, &pools); err != nil {
		return err
	}
	for uid, pool := range pools {
		if pool[member] == nil {
			return errUnknownForm
		}
		value, err := decode(pool[member])
		if err != nil {
			return err
		}
		containers := map[string]T{"": value}
		maps.Copy(containers, pods[uid]) // The pod's own map belongs to the cache.
		pods[uid] = containers
	}
	return nil
}

// byContainer turns the decoder of one container's share into that of a pod's entry.
func byContainer[T any](decode func([]byte) (T, error)) func([]byte) (map[string]T, error) {
	return func(text []byte) (map[string]T, error) {
		var texts map[string]json.RawMessage
		err := json.Unmarshal(text, &texts)
		containers := make(map[string]T, len(texts))
		for name, text := range texts {
			if containers[name], err = decode(text); err != nil {
				break
			}
		}
		return containers, err
	}
}

func (c *checkpoints) parseCPUs(data []byte) (out nrt.Checkpoints, err error) {
	state, err := splitState(data)
	if err != nil {
		return out, err
	}
	if out.CPUs, err = c.cpus.parse(state["entries"], byContainer(decodeCPUs)); err != nil {
		return out, err
	}
	if err := addPools(out.CPUs, state["podEntries"], "cpuSet", decodeCPUs); err != nil {
		return out, err
	}
	return out, state.check("defaultCpuSet")
}

func decodeCPUs(text []byte) ([]int, error) {
	var list string
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, err
	}
	return hardware.ParseList(list)
}

func (c *checkpoints) parseMemory(data []byte) (out nrt.Checkpoints, err error) {
	state, err := splitState(data)
	if err != nil {
		return out, err
	}
	if out.Memory, err = c.memory.parse(state["entries"], byContainer(decodeBlocks)); err != nil {
		return out, err
	}
	if err := addPools(out.Memory, state["podEntries"], "memoryBlocks", decodeBlocks); err != nil {
		return out, err
	}
	if err := state.check("machineState"); err != nil {
		return out, err
	}
	out.Charged, out.Groups, err = decodeMachineState(state["machineState"])
	return out, err
}

func decodeBlocks(text []byte) (blocks []nrt.Block, err error) {
	var saved []struct {
		KernelIDs []int  `json:"numaAffinity"`
		Type      string `json:"type"`
		Size      int64  `json:"size"`
	}
	err = json.Unmarshal(text, &saved)
	for _, block := range saved {
		blocks = append(blocks, nrt.Block{Resource: block.Type, Bytes: block.Size, Zones: block.KernelIDs})
	}
	return blocks, err
}

func decodeMachineState(text []byte) (charged map[int]map[string]int64, groups map[int][]int, err error) {
	var nodes map[int]struct {
		Assignments int   `json:"numberOfAssignments"`
		Cells       []int `json:"cells"`
		MemoryMap   map[string]struct {
			Reserved int64 `json:"reserved"`
		} `json:"memoryMap"`
	}
	err = json.Unmarshal(text, &nodes)
	charged, groups = make(map[int]map[string]int64, len(nodes)), map[int][]int{}
	for kernelID, node := range nodes {
		charged[kernelID] = map[string]int64{}
		for name, table := range node.MemoryMap {
			charged[kernelID][name] = table.Reserved
		}
		if node.Assignments > 0 {
			groups[kernelID] = node.Cells
		}
	}
	return charged, groups, err
}

func parseDevices(data []byte) (nrt.Checkpoints, error) {
	var file struct {
		// Data.PodDeviceEntries is null where no pod has a device.
		Data struct{ PodDeviceEntries json.RawMessage }
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nrt.Checkpoints{}, err
	}
	if file.Data.PodDeviceEntries == nil {
		return nrt.Checkpoints{}, errUnknownForm
	}
	var entries []struct {
		PodUID, ContainerName, ResourceName string
		DeviceIDs                           map[int][]string
	}
	if err := json.Unmarshal(file.Data.PodDeviceEntries, &entries); err != nil {
		return nrt.Checkpoints{}, fmt.Errorf("PodDeviceEntries: %w", err)
	}
	pods := map[string]map[string][]nrt.Device{}
	for _, entry := range entries {
		if pods[entry.PodUID] == nil {
			pods[entry.PodUID] = map[string][]nrt.Device{}
		}
		containers := pods[entry.PodUID]
		for kernelID, ids := range entry.DeviceIDs {
			for _, id := range ids {
				containers[entry.ContainerName] = append(containers[entry.ContainerName], nrt.Device{Resource: entry.ResourceName, ID: id, Zones: []int{kernelID}})
			}
		}
	}
	return nrt.Checkpoints{Devices: pods}, nil
}
