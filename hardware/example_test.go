package hardware_test

import (
	"fmt"
	"log"
	"os"
	"testing/fstest"

	"github.com/topokeeper/topokeeper/hardware"
)

// On a real machine the root is "/sys". This one has two zones, and the kernel's IDs have a gap.
func ExampleDiscover() {
	root, err := os.MkdirTemp("", "sys")
	if err != nil {
		log.Fatal(err)
	}
	err = os.CopyFS(root, fstest.MapFS{
		"devices/system/cpu/online":          {Data: []byte("0-3")},
		"devices/system/node/online":         {Data: []byte("0,8")},
		"devices/system/node/node0/cpulist":  {Data: []byte("0-1")},
		"devices/system/node/node0/distance": {Data: []byte("10 21")},
		"devices/system/node/node0/meminfo":  {Data: []byte("Node 0 MemTotal: 1048576 kB")},
		"devices/system/node/node8/cpulist":  {Data: []byte("2-3")},
		"devices/system/node/node8/distance": {Data: []byte("21 10")},
		"devices/system/node/node8/meminfo":  {Data: []byte("Node 8 MemTotal: 1048576 kB")},
	})
	if err != nil {
		log.Fatal(err)
	}

	machine, err := hardware.Discover(root)
	if err != nil {
		log.Fatal(err)
	}
	for _, zone := range machine.Zones {
		fmt.Println("kernel ID", zone.KernelID, "CPUs", zone.CPUs, "distances", zone.Distances)
	}
	_ = os.RemoveAll(root)
	// Output:
	// kernel ID 0 CPUs [0 1] distances [10 21]
	// kernel ID 8 CPUs [2 3] distances [21 10]
}
