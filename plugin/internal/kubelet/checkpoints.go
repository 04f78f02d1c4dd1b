package kubelet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/topokeeper/topokeeper/nrt"
)

const (
	cpuFile    = "cpu_manager_state"
	memoryFile = "memory_manager_state"
	deviceDir  = "device-plugins"
	deviceFile = "kubelet_internal_checkpoint"

	maxFile = 64 << 20
)

// checkpoints reads the kubelet's state files. They are private formats: it
// takes only the fields that it needs, and ignores the checksums.
type checkpoints struct {
	// dir is the kubelet's directory. If it is empty, there are no checkpoints.
	dir string

	files  [3]parsedFile
	cpus   entries[map[string][]int]
	memory entries[map[string][]nrt.Block]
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
	cpu, cpuErr := c.files[0].read(filepath.Join(c.dir, cpuFile), c.parseCPUs)
	memory, memoryErr := c.files[1].read(filepath.Join(c.dir, memoryFile), c.parseMemory)
	device, deviceErr := c.files[2].read(filepath.Join(c.dir, deviceDir, deviceFile), parseDevices)
	all := nrt.Checkpoints{CPUs: cpu.CPUs, Memory: memory.Memory, Charged: memory.Charged, Devices: device.Devices}
	return all, errors.Join(cpuErr, memoryErr, deviceErr)
}

// present says that a CPU checkpoint, which a kubelet always has, has been found.
func (c *checkpoints) present() bool { return c.files[0].data != nil }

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
