package kubelet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
	want := nrt.Checkpoints{
		CPUs:    map[string]map[string][]int{"u": {"app": {4}, "init": {4, 5, 6}}},
		Memory:  map[string]map[string][]nrt.Block{"u": {"app": {{Resource: "memory", Bytes: 5, Zones: []int{1}}}}},
		Charged: map[int]map[string]int64{1: {"memory": 5}},
		Devices: map[string]map[string][]nrt.Device{"u": {"init": {{Resource: "a/b", ID: "x", Zones: []int{-1}}}}},
	}
	got, err := saved.read()
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("read: %v (-want +got):\n%s", err, diff)
	}

	// One damaged file costs only its own part.
	if err := os.WriteFile(filepath.Join(saved.dir, cpuFile), []byte(`{"entries":{"u":{"app":"0-99999999999"}}}`), 0o644); err != nil {
		t.Fatal(err)
	}
	want.CPUs = nil
	got, err = saved.read()
	if diff := cmp.Diff(want, got); err == nil || !strings.Contains(err.Error(), cpuFile+": not a checkpoint: bad CPU list") || diff != "" {
		t.Errorf("read: %v (-want +got):\n%s", err, diff)
	}
}

func TestMissingCheckpointsAreNormal(t *testing.T) {
	saved := checkpoints{dir: t.TempDir()}
	if got, err := saved.read(); err != nil || !cmp.Equal(got, nrt.Checkpoints{}) {
		t.Errorf("read = %v, %v", got, err)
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
