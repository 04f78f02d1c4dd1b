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

// entries remembers each pod's part of a checkpoint. The kubelet rewrites the whole
// file for one pod, and decoding all of it again would double the time to publish.
type entries[T any] map[string]*entry[T]

type entry[T any] struct {
	uid   string
	text  []byte
	value T
}

// parse decodes the pods whose text in an "entries" object is new.
func (e *entries[T]) parse(object []byte, decode func([]byte) (T, error)) (map[string]T, error) {
	if *e == nil {
		*e = entries[T]{}
	}
	pods := make(map[string]T, len(*e)+1)
	err := jsonparser.ObjectEach(object, func(uid, text []byte, _ jsonparser.ValueType, _ int) error {
		known := (*e)[string(uid)]
		if known == nil || !bytes.Equal(known.text, text) {
			value, err := decode(text)
			if err != nil {
				return err
			}
			known = &entry[T]{string(uid), bytes.Clone(text), value}
			(*e)[known.uid] = known
		}
		pods[known.uid] = known.value
		return nil
	})
	if len(*e) > len(pods) {
		maps.DeleteFunc(*e, func(uid string, _ *entry[T]) bool {
			_, kept := pods[uid]
			return !kept
		})
	}
	return pods, err
}

// members hands the named members of a JSON object to their functions. A null one counts as absent.
func members(data []byte, use map[string]func([]byte) error) error {
	err := jsonparser.ObjectEach(data, func(name, value []byte, kind jsonparser.ValueType, _ int) error {
		if f := use[string(name)]; f != nil && kind != jsonparser.Null {
			return f(value)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("not a checkpoint: %w", err)
	}
	return nil
}

func (c *checkpoints) parseCPUs(data []byte) (out nrt.Checkpoints, err error) {
	err = members(data, map[string]func([]byte) error{"entries": func(object []byte) (err error) {
		out.CPUs, err = c.cpus.parse(object, decodeCPUs)
		return err
	}})
	return out, err
}

func decodeCPUs(text []byte) (map[string][]int, error) {
	var lists map[string]string
	err := json.Unmarshal(text, &lists)
	containers := make(map[string][]int, len(lists))
	for name, list := range lists {
		var bad error
		containers[name], bad = hardware.ParseList(list)
		err = errors.Join(err, bad)
	}
	return containers, err
}

func (c *checkpoints) parseMemory(data []byte) (out nrt.Checkpoints, err error) {
	err = members(data, map[string]func([]byte) error{
		"entries": func(object []byte) (err error) {
			out.Memory, err = c.memory.parse(object, decodeBlocks)
			return err
		},
		"machineState": func(object []byte) (err error) {
			out.Charged, err = decodeCharged(object)
			return err
		},
	})
	return out, err
}

func decodeBlocks(text []byte) (map[string][]nrt.Block, error) {
	var saved map[string][]struct {
		NUMAAffinity []int  `json:"numaAffinity"`
		Type         string `json:"type"`
		Size         int64  `json:"size"`
	}
	err := json.Unmarshal(text, &saved)
	containers := make(map[string][]nrt.Block, len(saved))
	for name, blocks := range saved {
		for _, block := range blocks {
			containers[name] = append(containers[name], nrt.Block{Resource: block.Type, Bytes: block.Size, Zones: block.NUMAAffinity})
		}
	}
	return containers, err
}

func decodeCharged(text []byte) (map[int]map[string]int64, error) {
	var nodes map[int]struct {
		MemoryMap map[string]struct {
			Reserved int64 `json:"reserved"`
		} `json:"memoryMap"`
	}
	err := json.Unmarshal(text, &nodes)
	charged := make(map[int]map[string]int64, len(nodes))
	for id, node := range nodes {
		charged[id] = map[string]int64{}
		for name, table := range node.MemoryMap {
			charged[id][name] = table.Reserved
		}
	}
	return charged, err
}

func parseDevices(data []byte) (nrt.Checkpoints, error) {
	var file struct {
		Data struct {
			PodDeviceEntries []struct {
				PodUID, ContainerName, ResourceName string
				DeviceIDs                           map[int][]string
			}
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nrt.Checkpoints{}, err
	}
	pods := map[string]map[string][]nrt.Device{}
	for _, entry := range file.Data.PodDeviceEntries {
		if pods[entry.PodUID] == nil {
			pods[entry.PodUID] = map[string][]nrt.Device{}
		}
		containers := pods[entry.PodUID]
		for node, ids := range entry.DeviceIDs {
			for _, id := range ids {
				containers[entry.ContainerName] = append(containers[entry.ContainerName], nrt.Device{Resource: entry.ResourceName, ID: id, Zones: []int{node}})
			}
		}
	}
	return nrt.Checkpoints{Devices: pods}, nil
}
