//go:build linux

package locality

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/test/kernel"
)

// fixture is a monitor with a clock that the test moves.
type fixture struct {
	*Monitor
	t        *testing.T
	root     string
	registry *prometheus.Registry
	elapsed  atomic.Int64
	ledger   *nrt.Ledger
}

func (f *fixture) start(options Options, capacity int) *fixture {
	f.registry = prometheus.NewPedanticRegistry()
	options.Metrics, options.Logger = f.registry, slog.New(slog.DiscardHandler)
	options.Ledger = func() *nrt.Ledger { return f.ledger }
	f.Monitor = start(f.t.Context(), options, capacity, func() time.Time { return time.Unix(1e9, f.elapsed.Load()) })
	<-f.Loaded()
	return f
}

// onFiles has two zones, the second with kernel ID 8, and one container that runs there.
func onFiles(t *testing.T, ebpf bool) *fixture {
	f := &fixture{t: t, root: t.TempDir()}
	f.write("cgroup/cgroup.controllers", "")
	f.write("cgroup/db/cpuset.cpus.effective", "2-3")
	f.write("cgroup/db/cpuset.mems.effective", "0,8")
	f.write("cgroup/db/memory.numa_stat", "anon N0=700 N8=100\nfile N0=200 N8=0\n")
	zones := []nrt.Zone{{Name: "node-0", KernelID: 0, CPUs: []int{0, 1}}, {Name: "node-1", KernelID: 8, CPUs: []int{2, 3}}}
	f.start(Options{Zones: zones, Sysfs: f.root + "/sys", Cgroupfs: f.root + "/cgroup", EBPF: ebpf}, capacity)
	f.Follow([]Container{db})
	return f
}

var db = Container{ID: "1", Namespace: "shop", Pod: "db-0", Name: "db", CgroupsPath: "/db"}

// onKernel takes two real CPUs for two zones.
func onKernel(t *testing.T, capacity int) (f *fixture, top kernel.Cgroup, cpus [2]int) {
	top = kernel.NewCgroup(t)
	cpus[0], cpus[1] = kernel.TwoCPUs(t)
	zones := []nrt.Zone{{Name: "node-0", KernelID: 0, CPUs: cpus[:1]}, {Name: "node-1", KernelID: 1, CPUs: cpus[1:]}}
	f = (&fixture{t: t}).start(Options{Zones: zones, Sysfs: t.TempDir(), Cgroupfs: kernel.Cgroupfs, EBPF: true}, capacity)
	if !f.Source().OK {
		t.Fatal(f.Source().Detail)
	}
	return f, top, cpus
}

func (f *fixture) write(name, content string) {
	file := filepath.Join(f.root, name)
	kernel.Must(f.t, os.MkdirAll(filepath.Dir(file), 0o700))
	kernel.Must(f.t, os.WriteFile(file, []byte(content), 0o600))
}

func (f *fixture) pass(d time.Duration) { f.elapsed.Add(int64(d)) }

// expect compares the series whose names begin with prefix.
func (f *fixture) expect(prefix string, want map[string]float64) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.series(prefix)); diff != "" {
		f.t.Errorf("%s (-want +got):\n%s", prefix, diff)
	}
}

// series names each by what follows prefix, and its labels' values in the order of their names.
func (f *fixture) series(prefix string) (all map[string]float64) {
	f.t.Helper()
	families, err := f.registry.Gather()
	kernel.Must(f.t, err)
	for _, family := range families {
		name, ok := strings.CutPrefix(family.GetName(), prefix)
		if !ok {
			continue
		}
		for _, metric := range family.Metric {
			key := name
			for _, label := range metric.Label {
				key += " " + label.GetValue()
			}
			if all == nil {
				all = map[string]float64{}
			}
			all[key] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
		}
	}
	return all
}

func TestWithoutEBPFOnlyMemoryIsMeasured(t *testing.T) {
	for reason, ebpf := range map[string]bool{"--ebpf=false": false, "no cgroup v2 hierarchy": true} {
		f := onFiles(t, ebpf)
		if source := f.Source(); source.OK || source.Off == ebpf || !strings.Contains(source.Detail, reason) {
			t.Errorf("Source = %+v, want it to say %q", source, reason)
		}
		f.expect("topokeeper_", map[string]float64{
			"container_memory_bytes db shop db-0 node-0": 900,
			"container_memory_bytes db shop db-0 node-1": 100,
			"container_locality_ratio db shop db-0":      0.1,
		})
		if cpus, mems, ok := f.Cpuset("1"); fmt.Sprint(cpus, mems, ok) != "[2 3] [0 8] true" {
			t.Errorf("Cpuset = %v, %v, %v", cpus, mems, ok)
		}
		f.Follow(nil)
		f.expect("topokeeper_", nil)
	}
}

func TestUnknownIsAbsent(t *testing.T) {
	f := onFiles(t, false)
	f.write("cgroup/db/cpuset.cpus.effective", "1-2")
	f.Follow([]Container{db, {ID: "gone", Name: "gone", CgroupsPath: "/gone"}, {ID: "pathless"}})
	if got := f.Locality("1"); got.Estimate != nil || got.CPU != nil {
		t.Errorf("a container that may run in either zone has %+v", got)
	}
	for _, id := range []string{"gone", "pathless", "unknown"} {
		if _, _, ok := f.Cpuset(id); ok || f.Locality(id) != nil {
			t.Errorf("%s has a cpuset or a locality", id)
		}
	}

	bare := (&fixture{t: t}).start(Options{Cgroupfs: t.TempDir(), EBPF: true}, 1)
	bare.Follow([]Container{db})
	if _, _, ok := bare.Cpuset("1"); ok || bare.Locality("1") != nil || !strings.Contains(bare.Source().Detail, "--cgroupfs") {
		t.Errorf("without cgroups: cpuset %v, source %+v", ok, bare.Source())
	}
}

func TestRemoteSecondsCountsAnUnbrokenRun(t *testing.T) {
	f := onFiles(t, false)
	f.Locality("1")
	f.pass(time.Minute)
	want := &policies.Locality{Memory: map[string]float64{"node-0": 0.9, "node-1": 0.1}, MemoryBytes: 1000, Estimate: new(0.1), RemoteSeconds: 60}
	if diff := cmp.Diff(want, f.Locality("1")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for _, stat := range []string{"anon N0=1 N8=1\nfile N0=0 N8=0\n", "anon N0=1 N8=0\nfile N0=0 N8=0\n"} {
		f.write("cgroup/db/memory.numa_stat", stat)
		f.pass(time.Minute)
		if got := f.Locality("1").RemoteSeconds; got != 0 {
			t.Errorf("with %q, RemoteSeconds = %d", stat, got)
		}
	}
}

func TestARestartedContainerTakesOverItsName(t *testing.T) {
	f := onFiles(t, false)
	f.Locality("1")
	f.write("cgroup/again/memory.numa_stat", "anon N0=5 N8=0\nfile N0=0 N8=0\n")
	again := db
	again.ID, again.CgroupsPath = "2", "/again"
	f.Follow([]Container{again, db, {ID: "3", Name: "not UTF-8 \xff", CgroupsPath: "/db"}})
	f.expect("topokeeper_container_memory_bytes", map[string]float64{" db shop db-0 node-0": 5, " db shop db-0 node-1": 0})
}

func TestHugepagesThatOnlyTheKubeletBelievesFree(t *testing.T) {
	f := onFiles(t, false)
	const node = "sys/devices/system/node/node8/"
	f.write(node+"numastat", "numa_miss 4\n")
	f.write(node+"hugepages/hugepages-2048kB/nr_hugepages", "8")
	f.write(node+"hugepages/hugepages-2048kB/free_hugepages", "5")
	f.write("cgroup/db/hugetlb.2MB.numa_stat", "total=2097152 N0=0 N8=2097152")
	ledger := func(policy string, available int64) *nrt.Ledger {
		return &nrt.Ledger{Kubelet: nrt.Kubelet{MemoryPolicy: policy}, Zones: []nrt.Zone{
			{KernelID: 0}, {KernelID: 8, Resources: map[string]nrt.Amount{"hugepages-2Mi": {Available: available}}},
		}}
	}
	const missing = "hugepages_missing_bytes hugepages-2Mi node-1"
	want := map[string]float64{"allocations_total numa_miss node-1": 4, "hugepages_free_bytes hugepages-2Mi node-1": 10 << 20}
	f.ledger = ledger("None", 16<<20)
	f.expect("topokeeper_zone_", want)
	for available, bytes := range map[int64]float64{16 << 20: 6 << 20, 2 << 20: 0} {
		f.ledger = ledger("Static", available)
		want[missing] = bytes
		f.expect("topokeeper_zone_", want)
	}
	if got := f.Locality("1").MemoryBytes; got != 1000+2<<20 {
		t.Errorf("MemoryBytes = %d, want the container's hugepage in it", got)
	}
	if problems, err := testutil.GatherAndLint(f.registry); err != nil || problems != nil {
		t.Error(problems, err)
	}
}

func TestMissingHugepagesNameThePodsThatMayHoldThem(t *testing.T) {
	f := onFiles(t, false)
	const pool = "sys/devices/system/node/node8/hugepages/hugepages-2048kB/"
	f.write(pool+"nr_hugepages", "8")
	f.write(pool+"free_hugepages", "5")
	f.ledger = &nrt.Ledger{Kubelet: nrt.Kubelet{MemoryPolicy: "Static"}, Zones: []nrt.Zone{
		{KernelID: 8, Resources: map[string]nrt.Amount{"hugepages-2Mi": {Available: 16 << 20}}},
	}}
	f.options.Unpinned = func(string) []string { return []string{"shop/db-0", "shop/unmeasured"} }
	for stat, want := range map[string]string{"total=1 N0=0 N8=1": "[shop/db-0 shop/unmeasured]", "total=1 N0=1 N8=0": "[shop/unmeasured]"} {
		f.write("cgroup/db/hugetlb.2MB.numa_stat", stat)
		if got := fmt.Sprint(f.report().Zones[1].Hugepages[0].Unpinned); got != want {
			t.Errorf("with %q, Unpinned = %s, want %s", stat, got, want)
		}
	}
}

func TestTheTextHasTheRegistrysSeries(t *testing.T) {
	f := onFiles(t, false)
	containers := []Container{db, {ID: "invalid", Name: "\xff", CgroupsPath: "/db"}}
	for i := range 200 { // More than one chunk.
		containers = append(containers, Container{ID: fmt.Sprint("c", i), Pod: fmt.Sprint(i), Name: "a\"b\\c\nd", CgroupsPath: "/db"})
	}
	f.Follow(containers)
	f.Locality(db.ID)
	f.followed[db.ID].counts = hardware.Counts{
		CPU: []time.Duration{1500 * time.Millisecond, 1e18}, Migrations: new(uint64(3)), Balancing: &hardware.Balancing{LocalFaults: 4, RemoteFaults: 5, MigratedPages: 6},
	}
	var text strings.Builder
	kernel.Must(t, f.WriteMetrics(&text))
	if types := strings.Count(text.String(), "# TYPE"); types != 6 {
		t.Errorf("the text has %d metrics, want 6", types)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	parsed, err := parser.TextToMetricFamilies(strings.NewReader(text.String()))
	kernel.Must(t, err)
	gathered, err := f.registry.Gather()
	kernel.Must(t, err)
	lines := func(family *dto.MetricFamily) []string {
		var text strings.Builder
		_, err := expfmt.MetricFamilyToText(&text, family)
		kernel.Must(t, err)
		return slices.Sorted(strings.Lines(text.String()))
	}
	for _, family := range gathered {
		if diff := cmp.Diff(lines(family), lines(parsed[family.GetName()])); diff != "" {
			t.Errorf("(-registry +text):\n%s", diff)
		}
	}
	f.options.TextMetrics = true
	f.expect("topokeeper_container_", nil)
}

var fourZones = []nrt.Zone{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}}

func TestCPUSharesForgetTheDistantPast(t *testing.T) {
	now := time.Unix(1e9, 0)
	f := &followed{older: mark{at: now}, newer: mark{at: now}, memory: []int64{100, 0}}
	for _, step := range []struct {
		zone0, zone1    time.Duration
		estimate, cores float64
	}{
		{time.Minute, 0, 1, 1},
		{time.Minute, 30 * time.Second, 0, 0.5},
		{time.Minute, 30 * time.Second, 0, 0}, // Asleep, it keeps its last shares.
		{75 * time.Second, 75 * time.Second, 0.25, 1},
	} {
		now = now.Add(time.Minute)
		f.observe(now, hardware.Counts{CPU: []time.Duration{step.zone0, step.zone1}})
		if got := *f.locality(now, fourZones).Estimate; got != step.estimate || *f.cores != step.cores {
			t.Errorf("%+v: estimate %v, cores %v", step, got, *f.cores)
		}
	}
}

func TestSharesSumToOneAndBoundTheEstimate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	now := time.Unix(1e9, 0)
	f := &followed{older: mark{at: now}, newer: mark{at: now}}
	var cpu [4]time.Duration
	for range 2000 {
		now = now.Add(time.Duration(random.Int64N(int64(2 * window))))
		cpu[random.IntN(4)] += time.Duration(1 + random.Int64N(1e12))
		reading := cpu
		f.memory = []int64{1, random.Int64N(1 << 40), 0, random.Int64N(1 << 40)}
		f.observe(now, hardware.Counts{CPU: reading[:]})
		got := f.locality(now, fourZones)
		var sum, most float64
		for zone, share := range got.CPU {
			sum, most = sum+math.Abs(share), max(most, got.Memory[zone])
		}
		if math.Abs(sum-1) > 1e-3 || *got.Estimate < 0 || *got.Estimate > most {
			t.Fatalf("%+v has the estimate %v", got, *got.Estimate)
		}
	}
}

func TestABusyContainerShowsInItsZone(t *testing.T) {
	f, top, cpus := onKernel(t, capacity)
	top.Spin(cpus[1])
	f.Follow([]Container{{ID: "1", Name: "busy", CgroupsPath: top.Path}})
	f.Locality("1")
	top.Burn(50 * time.Millisecond)
	f.pass(time.Minute)
	if diff := cmp.Diff(map[string]float64{"node-0": 0, "node-1": 1}, f.Locality("1").CPU); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := f.series("topokeeper_container_cpu_seconds_total"); got[" busy   node-1"] < 0.04 {
		t.Errorf("series = %v, want 50 ms in node-1", got)
	}
}

func TestMeasuresFollowTheMachine(t *testing.T) {
	f := onFiles(t, false)
	f.Locality("1")
	f.SetZones([]nrt.Zone{{Name: "node-0", KernelID: 0, CPUs: []int{0, 1, 2, 3}}, {Name: "node-4", KernelID: 4}, {Name: "node-8", KernelID: 8}})
	want := &policies.Locality{Memory: map[string]float64{"node-0": 0.9, "node-4": 0, "node-8": 0.1}, MemoryBytes: 1000, Estimate: new(0.9)}
	if diff := cmp.Diff(want, f.Locality("1")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCountersFollowTheMachine(t *testing.T) {
	f, top, cpus := onKernel(t, capacity)
	top.Spin(cpus[1])
	f.Follow([]Container{{ID: "1", Name: "busy", CgroupsPath: top.Path}})
	f.Locality("1")
	f.SetZones([]nrt.Zone{{Name: "node-0", CPUs: cpus[:1]}, {Name: "node-1", KernelID: 1}, {Name: "node-2", KernelID: 2, CPUs: cpus[1:]}})
	want := map[string]float64{"node-0": 0, "node-1": 0, "node-2": 1}
	for end := time.Now().Add(time.Minute); ; f.pass(time.Minute) {
		top.Burn(20 * time.Millisecond)
		got := f.Locality("1")
		if got != nil && cmp.Equal(want, got.CPU) {
			return
		}
		if time.Now().After(end) {
			t.Fatalf("locality = %+v, want the CPU shares %v", got, want)
		}
	}
}

func TestAThousandContainersLeaveNothingBehind(t *testing.T) {
	f, top, _ := onKernel(t, capacity)
	var live []Container
	for i := range 1000 {
		id := strconv.Itoa(i)
		live = append(live[max(0, len(live)-99):], Container{ID: id, Pod: id, CgroupsPath: top.Child(id).Path})
		f.Follow(live)
		f.Locality(id)
		if i >= 100 {
			kernel.Must(t, os.Remove(filepath.Join(top.Dir, strconv.Itoa(i-100))))
		}
	}
	f.pass(time.Minute)
	f.expect("topokeeper_ebpf_map_", map[string]float64{"entries": 100, "full_total": 0})
	if got := len(f.series("topokeeper_container_cpu_seconds_total")); got != 200 {
		t.Errorf("%d series for 100 containers in two zones", got)
	}
	f.Follow(nil)
	f.expect("topokeeper_ebpf_map_", map[string]float64{"entries": 0, "full_total": 0})
	f.expect("topokeeper_container_", nil)
}

func TestAFullMapIsCountedAndRecovers(t *testing.T) {
	f, top, _ := onKernel(t, 1)
	a, b := Container{ID: "a", Name: "a", CgroupsPath: top.Child("a").Path}, Container{ID: "b", Name: "b", CgroupsPath: top.Child("b").Path}
	for _, containers := range [][]Container{{a, b}, {a, b}, {b}} {
		f.Follow(containers)
		f.pass(time.Minute)
		f.expect("topokeeper_ebpf_map_", map[string]float64{"entries": 1, "full_total": 1})
		f.expect("topokeeper_container_migrations_total", map[string]float64{" " + containers[0].Name + "  ": 0})
	}
}

func TestReportOutlivesTheProbes(t *testing.T) {
	top := kernel.NewCgroup(t)
	ctx, stop := context.WithCancel(t.Context())
	m := Start(ctx, Options{Zones: []nrt.Zone{{CPUs: []int{0}}}, Cgroupfs: kernel.Cgroupfs, EBPF: true, Logger: slog.New(slog.DiscardHandler), Ledger: func() *nrt.Ledger { return nil }})
	m.Follow([]Container{{ID: "1", CgroupsPath: top.Path}})
	stop()
	for strings.Contains(m.Source().Detail, "still loading") {
		m.report()
	}
	if got := m.report().Containers; len(got) != 1 {
		t.Errorf("containers = %+v, want one", got)
	}
}
