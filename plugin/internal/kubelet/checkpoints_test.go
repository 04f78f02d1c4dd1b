package kubelet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
)

func dirWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

const (
	cpuState    = `{"policyName":"static","defaultCpuSet":"0-3,7","entries":{"u":{"app":"4","init":"4-6"}},"checksum":1,"newField":{}}`
	memoryState = `{"policyName":"Static","machineState":{"1":{"numberOfAssignments":1,"memoryMap":{"memory":{"total":9,"reserved":5,"free":4}},"cells":[1]}},
		"entries":{"u":{"app":[{"numaAffinity":[1],"type":"memory","size":5}]}},"checksum":2}`
	deviceState = `{"Data":{"PodDeviceEntries":[{"PodUID":"u","ContainerName":"init","ResourceName":"a/b","DeviceIDs":{"-1":["x"]},"AllocResp":"AA=="}]},"Checksum":3}`
)

func TestCheckpoints(t *testing.T) {
	saved := checkpoints{dir: dirWith(t, map[string]string{cpuFile: cpuState, memoryFile: memoryState, deviceDir + "/" + deviceFile: deviceState})}
	saved.deviceDir = findDeviceDir(saved.dir)
	want := nrt.Checkpoints{
		Groups:  map[int][]int{1: {1}},
		CPUs:    map[string]map[string][]int{"u": {"app": {4}, "init": {4, 5, 6}}},
		Memory:  map[string]map[string][]nrt.Block{"u": {"app": {{Resource: "memory", Bytes: 5, Zones: []int{1}}}}},
		Charged: map[int]map[string]int64{1: {"memory": 5}},
		Devices: map[string]map[string][]nrt.Device{"u": {"init": {{Resource: "a/b", ID: "x", Zones: []int{-1}}}}},
	}
	got, err := saved.read(false)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("read: %v (-want +got):\n%s", err, diff)
	}

	// One damaged file costs only its own part.
	if err := os.WriteFile(filepath.Join(saved.dir, cpuFile), []byte(`{"entries":{"u":{"app":"0-99999999999"}}}`), 0o644); err != nil {
		t.Fatal(err)
	}
	want.CPUs = nil
	got, err = saved.read(false)
	if diff := cmp.Diff(want, got); err == nil || !strings.Contains(err.Error(), cpuFile+": not a checkpoint: bad CPU list") || diff != "" {
		t.Errorf("read: %v (-want +got):\n%s", err, diff)
	}
}

func TestMissingCheckpointsAreNormal(t *testing.T) {
	saved := checkpoints{dir: t.TempDir()}
	if got, err := saved.read(false); err != nil || !cmp.Equal(got, nrt.Checkpoints{}) {
		t.Errorf("read = %v, %v", got, err)
	}
}

// In each form, zone 0 has CPUs 2-5 and 1Gi taken, and zone 1 has CPUs 8-13 and 6Gi in a pod-level pool.
func TestEveryFormOfCheckpointGivesTheSameAccount(t *testing.T) {
	const gi = 1 << 30
	for _, form := range []string{"1.36-gate-on", "1.37", "data-only"} {
		t.Run(form, func(t *testing.T) {
			saved, err := (&checkpoints{dir: filepath.Join("testdata", form)}).read(false)
			if err != nil {
				t.Fatal(err)
			}
			reading := &nrt.Reading{Checkpoints: saved, Allocatable: &podresources.AllocatableResourcesResponse{}, Pods: map[string]*corev1.Pod{}}
			for zone := range 2 {
				machineZone := hardware.Zone{KernelID: zone, Memory: 16 * gi}
				for cpu := 8 * zone; cpu < 8*zone+8; cpu++ {
					machineZone.CPUs, reading.Allocatable.CpuIds = append(machineZone.CPUs, cpu), append(reading.Allocatable.CpuIds, int64(cpu))
				}
				reading.Machine.Zones = append(reading.Machine.Zones, machineZone)
				reading.Allocatable.Memory = append(reading.Allocatable.Memory, &podresources.ContainerMemory{
					MemoryType: "memory", Size: 15 * gi, Topology: &podresources.TopologyInfo{Nodes: []*podresources.NUMANode{{ID: int64(zone)}}},
				})
			}
			for uid := range saved.CPUs {
				reading.Pods["ns/"+uid] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: uid, UID: types.UID(uid)}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
			}
			var available []int64
			for _, zone := range nrt.Account(reading).Zones {
				available = append(available, zone.Resources["cpu"].Available, zone.Resources["memory"].Available)
			}
			if diff := cmp.Diff([]int64{4, 14 * gi, 2, 9 * gi}, available); diff != "" {
				t.Errorf("free CPUs and memory by zone (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnUnknownFormIsNotAnEmptyNode(t *testing.T) {
	const devices = deviceDir + "/" + deviceFile
	for _, tc := range []struct {
		file, content string
		known         bool
	}{
		{cpuFile, `{"policyName":"none","defaultCpuSet":"","checksum":1}`, true},
		{memoryFile, `{"policyName":"None","machineState":{},"checksum":1}`, true},
		{devices, `{"Data":{"PodDeviceEntries":null,"RegisteredDevices":{}},"Checksum":1}`, true},
		{cpuFile, `{}`, false},
		{cpuFile, `{"policyName":"static","state":{"entries":{"u":{"app":"1"}}}}`, false},
		{cpuFile, `{"defaultCpuSet":"0","assignments":{"u":{"app":"1"}}}`, false},
		{cpuFile, `{"defaultCpuSet":"0","entries":[["u","1"]]}`, false},
		{cpuFile, `{"defaultCpuSet":"0","podEntries":{"u":{"cpus":"1"}}}`, false},
		{cpuFile, `{"data":"H4sIAAAA"}`, false},
		{memoryFile, `{"data":"{}"}`, false},
		{devices, `{"data":"{}"}`, false},
		{devices, `{"Data":{"Pods":[]}}`, false},
	} {
		dir := dirWith(t, map[string]string{tc.file: tc.content})
		if _, err := (&checkpoints{dir: dir, deviceDir: filepath.Join(dir, deviceDir)}).read(false); (err == nil) != tc.known {
			t.Errorf("%s with %s: %v", tc.file, tc.content, err)
		}
	}
}

func FuzzCheckpoints(f *testing.F) {
	for _, seed := range []string{cpuState, memoryState, deviceState, `{"entries":{"u":null}}`, "null"} {
		f.Add([]byte(seed))
	}
	// What is remembered of one file must never show in the result for the next.
	f.Fuzz(func(t *testing.T, data []byte) {
		var used, fresh checkpoints
		_, _ = used.parseCPUs([]byte(cpuState))
		_, _ = used.parseMemory([]byte(memoryState))
		for _, parse := range []func(*checkpoints, []byte) (nrt.Checkpoints, error){
			(*checkpoints).parseCPUs, (*checkpoints).parseMemory, func(_ *checkpoints, data []byte) (nrt.Checkpoints, error) { return parseDevices(data) },
		} {
			got, gotErr := parse(&used, data)
			want, wantErr := parse(&fresh, data)
			if (gotErr == nil) != (wantErr == nil) || len(got.Devices) != len(want.Devices) || !cmp.Equal(got.CPUs, want.CPUs) || !cmp.Equal(got.Memory, want.Memory) {
				t.Errorf("got %v, %v; want %v, %v", got, gotErr, want, wantErr)
			}
		}
	})
}

func TestEveryTruncatedCheckpointIsRefused(t *testing.T) {
	var c checkpoints
	for length := range len(memoryState) {
		if got, err := c.parseMemory([]byte(memoryState[:length])); err == nil {
			t.Errorf("the first %d bytes gave %v", length, got)
		}
	}
}
