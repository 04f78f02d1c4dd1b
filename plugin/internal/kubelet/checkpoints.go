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

	fixedDeviceDir = "/var/lib/kubelet/" + deviceDir

	maxFile = 64 << 20
)

// checkpoints reads the kubelet's state files. They are private formats: it
// takes only the fields that it needs, and ignores the checksums.
type checkpoints struct {
	// dir is the kubelet's directory, and deviceDir that of its device plugins. Without the first there are no checkpoints.
	dir, deviceDir string

	cpuFile, memoryFile, deviceFile parsedFile
	cpus                            entryCache[map[string][]int]
	memory                          entryCache[map[string][]nrt.Block]
}

// parsedFile is the last content of a file, which is nil while the file is missing, and what came of parsing it.
type parsedFile struct {
	data  []byte
	value nrt.Checkpoints
	err   error
}

// findDeviceDir returns where the device checkpoint is. The kubelet ignores its --root-dir for this
// one file, so the directory is under dir only if dir is /var/lib/kubelet or a mount of it.
func findDeviceDir(dir string) string {
	if _, err := os.Stat(filepath.Join(dir, deviceDir)); err != nil {
		if _, err := os.Stat(fixedDeviceDir); err == nil {
			return fixedDeviceDir
		}
	}
	return filepath.Join(dir, deviceDir)
}

// read returns what could be read, beside an error for the rest. A missing file is no error,
// except that a kubelet which offers devices always has a device checkpoint.
func (c *checkpoints) read(offersDevices bool) (nrt.Checkpoints, error) {
	if c.dir == "" {
		return nrt.Checkpoints{}, nil
	}
	cpu, cpuErr := c.cpuFile.read(filepath.Join(c.dir, cpuFile), c.parseCPUs)
	all, memoryErr := c.memoryFile.read(filepath.Join(c.dir, memoryFile), c.parseMemory)
	device, deviceErr := c.deviceFile.read(filepath.Join(c.deviceDir, deviceFile), parseDevices)
	if offersDevices && deviceErr == nil && c.deviceFile.data == nil {
		deviceErr = fmt.Errorf("%s is missing, so the devices of init containers look free; point --device-plugins-dir at the host's %s",
			filepath.Join(c.deviceDir, deviceFile), fixedDeviceDir)
	}
	all.CPUs, all.Devices = cpu.CPUs, device.Devices
	return all, errors.Join(cpuErr, memoryErr, deviceErr)
}

// present says that the CPU checkpoint, which a kubelet always has, was read.
func (c *checkpoints) present() bool { return c.cpuFile.data != nil && c.cpuFile.err == nil }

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
		*f = parsedFile{}
		return nrt.Checkpoints{}, nil
	}
	if err == nil {
		if f.data == nil || !bytes.Equal(data, f.data) {
			f.data = data
			if f.value, f.err = parse(data); f.err != nil {
				f.err = fmt.Errorf("not a checkpoint: %w", f.err)
			}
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
