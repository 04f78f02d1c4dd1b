package hardware

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// sysfsOf writes a tree. A content that begins with "->" makes a link.
func sysfsOf(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "->"); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content+"\n"), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

const (
	nodeDir = "devices/system/node/"
	cpuDir  = "devices/system/cpu/"
)

func TestDiscover(t *testing.T) {
	for name, tc := range map[string]struct {
		files map[string]string
		want  []Zone
	}{
		"cores with one ID on two dies stay apart": {
			files: map[string]string{
				nodeDir + "online": "0", cpuDir + "online": "0-1",
				nodeDir + "node0/cpulist": "0-1", nodeDir + "node0/distance": "10", nodeDir + "node0/meminfo": "Node 0 MemTotal: 4096 kB",
				nodeDir + "node0/hugepages/hugepages-2048kB/nr_hugepages":      "1",
				nodeDir + "node0/hugepages/hugepages-2048kB/free_hugepages":    "0",
				nodeDir + "node0/hugepages/hugepages-2048kB/surplus_hugepages": "0",
				nodeDir + "node0/cpu0": "->../../cpu/cpu0", cpuDir + "cpu0/topology/core_id": "0", cpuDir + "cpu0/topology/thread_siblings_list": "0",
				nodeDir + "node0/cpu1": "->../../cpu/cpu1", cpuDir + "cpu1/topology/core_id": "0", cpuDir + "cpu1/topology/thread_siblings_list": "1",
			},
			want: []Zone{{CPUs: []int{0, 1}, Cores: [][]int{{0}, {1}}, Memory: 4 << 20, Hugepages: map[int64]int64{2 << 20: 1}, Distances: []int{10}}},
		},
		"sparse IDs, an offline CPU, and a zone with no CPUs or hugepages directory": {
			files: map[string]string{
				nodeDir + "online": "2,10\n\x00", cpuDir + "online": "0,2-3",
				nodeDir + "node10/cpulist": "", nodeDir + "node10/distance": "80 10", nodeDir + "node10/meminfo": "Node 10 MemTotal: 0 kB",
				nodeDir + "node2/cpulist": "0-3", nodeDir + "node2/distance": "10 80", nodeDir + "node2/meminfo": "\nNode 2 MemTotal:    8 kB",
				nodeDir + "node2/hugepages/hugepages-64kB/nr_hugepages": "3",
				cpuDir + "cpu0/topology/thread_siblings_list":           "0-1", cpuDir + "cpu2/topology/thread_siblings_list": "2-3",
			},
			want: []Zone{
				{KernelID: 2, CPUs: []int{0, 2, 3}, Cores: [][]int{{0}, {2, 3}}, Memory: 8 << 10, Hugepages: map[int64]int64{64 << 10: 3}, Distances: []int{10, 80}},
				{KernelID: 10, Distances: []int{80, 10}},
			},
		},
		"an old kernel has only masks": {
			files: map[string]string{
				nodeDir + "node0/cpumap": "00000001,00000007", nodeDir + "node0/distance": "10", nodeDir + "node0/meminfo": "Node 0 MemTotal: 1 kB",
				cpuDir + "cpu0/topology/thread_siblings": "00000001,00000001", cpuDir + "cpu2/online": "0",
			},
			want: []Zone{{CPUs: []int{0, 1, 32}, Cores: [][]int{{0, 32}, {1}}, Memory: 1 << 10, Distances: []int{10}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Discover(sysfsOf(t, tc.files))
			if diff := cmp.Diff(tc.want, got.Zones, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Errorf("Discover: %v (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestDiscoverOrdersManyZonesByNumber(t *testing.T) {
	const zones = 12
	files := map[string]string{}
	for id := range zones {
		node := fmt.Sprintf("%snode%d/", nodeDir, id)
		files[node+"cpulist"], files[node+"meminfo"] = strconv.Itoa(id), "MemTotal: 1 kB"
		files[node+"distance"] = strings.Repeat("20 ", id) + "10" + strings.Repeat(" 20", zones-1-id)
	}
	machine, err := Discover(sysfsOf(t, files))
	if err != nil || len(machine.Zones) != zones {
		t.Fatalf("Discover = %d zones, %v", len(machine.Zones), err)
	}
	for i, zone := range machine.Zones {
		if zone.KernelID != i || zone.CPUs[0] != i || zone.Distances[i] != 10 {
			t.Errorf("zone %d = %+v", i, zone)
		}
	}
}

func TestDiscoverWithoutNUMA(t *testing.T) {
	machine, err := Discover(sysfsOf(t, map[string]string{cpuDir + "online": "0-1"}))
	if err != nil || len(machine.Zones) != 1 || len(machine.Zones[0].CPUs) != 2 || machine.Zones[0].Memory <= 0 {
		t.Errorf("Discover = %+v, %v; want one zone with both CPUs and the memory", machine, err)
	}
}

func TestDiscoverNamesTheDamage(t *testing.T) {
	for want, files := range map[string]map[string]string{
		`cpu/online: no such file.*point --sysfs`:      {"unrelated": ""},
		`node0/cpulist: bad list "0-x".*point --sysfs`: {nodeDir + "node0/cpulist": "0-x"},
	} {
		if _, err := Discover(sysfsOf(t, files)); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("Discover: %v, want %s", err, want)
		}
	}
}

// twoZones is a whole tree, which ghw can read too.
func twoZones() map[string]string {
	files := map[string]string{nodeDir + "online": "0-1", nodeDir + "possible": "0-1", cpuDir + "online": "0-1"}
	for id, distances := range []string{"10 21", "21 10"} {
		node, cpu := fmt.Sprintf("%snode%d/", nodeDir, id), fmt.Sprintf("cpu%d", id)
		files[node+"cpulist"], files[node+"distance"], files[node+"meminfo"] = strconv.Itoa(id), distances, fmt.Sprintf("Node %d MemTotal: 4096 kB", id)
		for _, name := range []string{"nr", "free", "surplus"} {
			files[node+"hugepages/hugepages-2048kB/"+name+"_hugepages"] = "1"
		}
		files[node+cpu] = "->../../cpu/" + cpu
		files[cpuDir+cpu+"/topology/core_id"], files[cpuDir+cpu+"/topology/thread_siblings_list"] = "0", strconv.Itoa(id)
	}
	return files
}

func TestDistancesThatDoNotMatchTheOnlineZones(t *testing.T) {
	for name, tc := range map[string]struct {
		online, possible, row string
		want                  [][]int
		fault                 string
	}{
		"an offline node has a column": {"1", "0-1", "21 10", [][]int{{10}}, ""},
		"a column is left over":        {"1", "0-7", "21 10", [][]int{{10}}, "node1/distance: 2 distances for 1 zones, so the zone's costs"},
		"one row is short":             {"0-1", "0-1", "21", [][]int{{10, 21}, {0, 10}}, "node1/distance: 1 distances for 2 zones"},
		"one row is not numbers":       {"0-1", "0-1", "far near", [][]int{{10, 21}, {0, 10}}, `node1/distance: bad distance "far"`},
	} {
		t.Run(name, func(t *testing.T) {
			files := twoZones()
			files[nodeDir+"online"], files[nodeDir+"possible"], files[nodeDir+"node1/distance"] = tc.online, tc.possible, tc.row
			machine, err := Discover(sysfsOf(t, files))
			var got [][]int
			for _, zone := range machine.Zones {
				got = append(got, zone.Distances)
			}
			faults := strings.Join(machine.Faults, "; ")
			if err != nil || !cmp.Equal(got, tc.want) || !strings.Contains(faults, tc.fault) || tc.fault == "" && faults != "" {
				t.Errorf("distances %v, faults %q, error %v; want %v and %q", got, faults, err, tc.want, tc.fault)
			}
		})
	}
}

func TestNoOptionalFileIsFatal(t *testing.T) {
	for name, content := range twoZones() {
		if strings.HasSuffix(name, "cpulist") || strings.HasPrefix(content, "->") {
			continue
		}
		for _, oddity := range []string{"->missing", "->.", "", "x", "-1", "0-99999999999", "Node 0 MemTotal:", ": :"} {
			files := twoZones()
			files[name] = oddity
			machine, err := Discover(sysfsOf(t, files))
			if err != nil || len(machine.Zones) != 2 {
				t.Fatalf("with %q in %s: %+v, %v", oddity, name, machine, err)
			}
			for id, zone := range machine.Zones {
				whole := zone.Memory == 4<<20 && !slices.Contains(zone.Distances, 0) && len(zone.Hugepages) == 1
				if !cmp.Equal(zone.Cores, [][]int{{id}}) || len(zone.Distances) != 2 || !whole && len(machine.Faults) == 0 {
					t.Errorf("with %q in %s: %+v, with the faults %q", oddity, name, zone, machine.Faults)
				}
			}
		}
	}
}

func TestLocate(t *testing.T) {
	const card = "devices/pci0000:40/0000:40:01.0/0000:41:00.0"
	sysfs := sysfsOf(t, map[string]string{
		card + "/numa_node": "1", card + "/drm/card0/dev": "226:0",
		"bus/pci/devices/0000:41:00.0": "->../../../" + card,
		"dev/char/226:0":               "->../../" + card + "/drm/card0",
		"devices/virtual/mem/null/dev": "1:3", "dev/char/1:3": "->../../devices/virtual/mem/null",
	})
	want := Slot{Root: "pci0000:40", KernelID: 1}
	if got, ok := LocatePCI(sysfs, "0000:41:00.0"); !ok || got != want {
		t.Errorf("LocatePCI = %v, %t", got, ok)
	}
	if got, ok := LocateDeviceNode(sysfs, false, 226, 0); !ok || got != want {
		t.Errorf("LocateDeviceNode = %v, %t", got, ok)
	}
	if got, ok := LocateDeviceNode(sysfs, false, 1, 3); ok {
		t.Errorf("/dev/null is at %v", got)
	}
	if got, ok := LocatePCI(sysfs, "../../../"+card); ok {
		t.Errorf("a path was taken for an address: %v", got)
	}
}
