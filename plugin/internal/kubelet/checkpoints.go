package kubelet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topokeeper/topokeeper/nrt"
)

const (
	cpuFile    = "cpu_manager_state"
	memoryFile = "memory_manager_state"
	deviceDir  = "device-plugins"
	deviceFile = "kubelet_internal_checkpoint"

	maxFile = 64 << 20
	// maxCPU is far above the kernel's limit, and keeps a damaged range from filling memory.
	maxCPU = 1 << 16
)

// checkpoints reads the kubelet's state files. They are private formats: it
// takes only the fields that it needs, and ignores the checksums.
type checkpoints struct {
	// dir is the kubelet's directory. If it is empty, there are no checkpoints.
	dir string

	files [3]parsedFile
}

type parsedFile struct {
	data  []byte
	value nrt.Checkpoints
	err   error
}

// read returns what could be read, beside an error for the rest. A missing file is no error.
func (c *checkpoints) read() (nrt.Checkpoints, error) {
	if c.dir == "" {
		return nrt.Checkpoints{}, nil
	}
	cpu, cpuErr := c.files[0].read(filepath.Join(c.dir, cpuFile), parseCPUs)
	memory, memoryErr := c.files[1].read(filepath.Join(c.dir, memoryFile), parseMemory)
	device, deviceErr := c.files[2].read(filepath.Join(c.dir, deviceDir, deviceFile), parseDevices)
	all := nrt.Checkpoints{CPUs: cpu.CPUs, Memory: memory.Memory, Charged: memory.Charged, Devices: device.Devices}
	return all, errors.Join(cpuErr, memoryErr, deviceErr)
}

// cpusChanged returns when exclusive CPUs last changed hands, or the present time if that is not known.
func (c *checkpoints) cpusChanged() time.Time {
	if info, err := os.Stat(filepath.Join(c.dir, cpuFile)); err == nil && c.dir != "" && time.Since(info.ModTime()) > 0 {
		return info.ModTime()
	}
	return time.Now()
}

func (f *parsedFile) read(path string, parse func([]byte) (nrt.Checkpoints, error)) (nrt.Checkpoints, error) {
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nrt.Checkpoints{}, nil
	}
	if err == nil {
		if f.data == nil || !bytes.Equal(data, f.data) {
			f.data = data
			f.value, f.err = parse(data)
		}
		err = f.err
	}
	if err != nil {
		return nrt.Checkpoints{}, fmt.Errorf("%s: %w; what only init containers hold is not counted until the kubelet rewrites it", path, err)
	}
	return f.value, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFile {
		return nil, fmt.Errorf("larger than %d MiB", maxFile>>20)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = buffer.ReadFrom(io.LimitReader(file, maxFile))
	return buffer.Bytes(), err
}

func parseCPUs(data []byte) (nrt.Checkpoints, error) {
	var file struct {
		Entries map[string]map[string]string `json:"entries"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nrt.Checkpoints{}, err
	}
	pods := make(map[string]map[string][]int, len(file.Entries))
	for uid, containers := range file.Entries {
		pods[uid] = make(map[string][]int, len(containers))
		for name, list := range containers {
			cpus, err := ParseList(list)
			if err != nil {
				return nrt.Checkpoints{}, err
			}
			pods[uid][name] = cpus
		}
	}
	return nrt.Checkpoints{CPUs: pods}, nil
}

// ParseList turns a list such as "0-2,8" into ascending numbers. Unlike cpuset.Parse it
// builds no map, which for a shared pool of hundreds would slow each container's start.
func ParseList(list string) ([]int, error) {
	var ids []int
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		low, high, isRange := strings.Cut(part, "-")
		if !isRange {
			high = low
		}
		first, lowErr := strconv.Atoi(low)
		last, highErr := strconv.Atoi(high)
		if lowErr != nil || highErr != nil || first > last || last >= maxCPU || len(ids) >= maxCPU {
			return nil, fmt.Errorf("bad CPU list %.40q", list)
		}
		for id := first; id <= last; id++ {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func parseMemory(data []byte) (nrt.Checkpoints, error) {
	var file struct {
		MachineState map[int]struct {
			MemoryMap map[string]struct {
				Reserved int64 `json:"reserved"`
			} `json:"memoryMap"`
		} `json:"machineState"`
		Entries map[string]map[string][]struct {
			NUMAAffinity []int  `json:"numaAffinity"`
			Type         string `json:"type"`
			Size         int64  `json:"size"`
		} `json:"entries"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nrt.Checkpoints{}, err
	}
	out := nrt.Checkpoints{Memory: make(map[string]map[string][]nrt.Block, len(file.Entries)), Charged: map[int]map[string]int64{}}
	for id, node := range file.MachineState {
		out.Charged[id] = map[string]int64{}
		for name, table := range node.MemoryMap {
			out.Charged[id][name] = table.Reserved
		}
	}
	for uid, containers := range file.Entries {
		out.Memory[uid] = make(map[string][]nrt.Block, len(containers))
		for name, blocks := range containers {
			for _, block := range blocks {
				out.Memory[uid][name] = append(out.Memory[uid][name], nrt.Block{Resource: block.Type, Bytes: block.Size, Zones: block.NUMAAffinity})
			}
		}
	}
	return out, nil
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
