package hardware

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Slot is where a device is attached.
type Slot struct {
	// Root is the PCIe root complex, such as "pci0000:40".
	Root string
	// KernelID is its NUMA node, or -1 if the firmware names none.
	KernelID int
}

var pciAddress = regexp.MustCompile(`^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)

// LocatePCI finds a device by an address such as "0000:41:00.0". Any other text is not found.
func LocatePCI(sysfs, address string) (Slot, bool) {
	if !pciAddress.MatchString(address) {
		return Slot{}, false
	}
	return sysTree(sysfs).slot("bus/pci/devices/" + address)
}

// LocateDeviceNode finds the PCI device behind a character or block device.
func LocateDeviceNode(sysfs string, block bool, major, minor int64) (Slot, bool) {
	dir := "dev/char/"
	if block {
		dir = "dev/block/"
	}
	return sysTree(sysfs).slot(dir + strconv.FormatInt(major, 10) + ":" + strconv.FormatInt(minor, 10))
}

// slot follows a link into the device tree and walks up it to the root complex.
func (s sysTree) slot(link string) (Slot, bool) {
	dir, err := filepath.EvalSymlinks(s.path(link))
	if err != nil {
		return Slot{}, false
	}
	slot := Slot{KernelID: -1}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		name := filepath.Base(dir)
		if strings.HasPrefix(name, "pci") && filepath.Base(filepath.Dir(dir)) == "devices" {
			slot.Root = name
			return slot, true
		}
		if text, err := s.read(filepath.Join(dir, "numa_node")); err == nil && slot.KernelID < 0 {
			if id, err := strconv.Atoi(text); err == nil {
				slot.KernelID = id
			}
		}
	}
	return Slot{}, false
}
