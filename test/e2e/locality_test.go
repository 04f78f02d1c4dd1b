//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// churn keeps a CPU busy in a 48 MiB buffer.
var churn = []string{"dd", "if=/dev/zero", "of=/dev/null", "bs=48M"}

// cgroupOf returns the directory on the node of a running pod's only container.
func cgroupOf(t *testing.T, pod *corev1.Pod) string {
	t.Helper()
	return strings.TrimSpace(onNode(t, "find /sys/fs/cgroup -type d -name '*"+path.Base(pod.Status.ContainerStatuses[0].ContainerID)+"*'"))
}

// awaitMetric waits until a sum of series is between least and most, and returns it.
func awaitMetric(t *testing.T, least, most float64, name string, labels ...string) (value float64) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s%v to be from %v to %v", name, labels, least, most), func() (err error) {
		time.Sleep(time.Second) // A scrape is dear under emulation.
		if value, err = metric(name, labels...); err == nil && (value < least || value > most) {
			err = fmt.Errorf("it is %v", value)
		}
		return err
	})
	return value
}

const unbounded = 1e18

func setBalancing(t *testing.T, mode string) {
	t.Helper()
	const sysctl = "/proc/sys/kernel/numa_balancing"
	old := strings.TrimSpace(onNode(t, "cat "+sysctl))
	t.Cleanup(func() { onNode(t, "echo "+old+" >"+sysctl) })
	onNode(t, "echo "+mode+" >"+sysctl)
}

func TestLocalityProbesOnTheLabsKernel(t *testing.T) {
	for pkg, tests := range map[string]string{"./hardware": "TestCounters", "./hardware/internal/probes": "Test"} {
		program := filepath.Join(t.TempDir(), "probes.test")
		mustRun(t, "go", "test", "-C", repoRoot, "-c", "-o", program, pkg)
		copyToNode(t, program, "/tmp/probes.test")
		// With CI set, a test that lacks something fails instead of skipping.
		if out := onNode(t, "CI=true GOMAXPROCS=2 /tmp/probes.test -test.v -test.run "+tests); !strings.Contains(out, "--- PASS") {
			t.Errorf("%s ran no test:\n%s", pkg, out)
		}
	}
}

func TestLocalityOfAPinnedContainer(t *testing.T) {
	const seconds, mine = "topokeeper_container_cpu_seconds_total", `pod="poller"`
	agent, err := agentPod()
	must(t, err)
	security := agent.Spec.Containers[0].SecurityContext
	if (security.Privileged != nil && *security.Privileged) || slices.Contains(security.Capabilities.Add, "SYS_ADMIN") {
		t.Fatalf("the agent is privileged: %+v", security)
	}
	awaitMetric(t, 4, 4, "topokeeper_ebpf_hook_up")
	entries := awaitMetric(t, 1, unbounded, "topokeeper_ebpf_map_entries")

	// Only zone 1 has four CPUs to give.
	pod := startPod(t, newPod("poller", pinned("main", 4, "128Mi", churn...)))
	cgroup := cgroupOf(t, pod)
	kernel := func() float64 {
		usec, err := strconv.ParseFloat(strings.Fields(onNode(t, "cat "+cgroup+"/cpu.stat"))[1], 64)
		must(t, err)
		return usec / 1e6
	}
	// read sets the agent's figures beside cpu.stat as it was just before and just after.
	read := func() (total, inZone, early, late float64) {
		time.Sleep(2 * time.Second) // The last scrape's reading expires.
		early = kernel()
		page, err := agentGet("/metrics")
		must(t, err)
		late = kernel()
		total, err = metricIn(page, seconds, mine)
		must(t, err)
		inZone, err = metricIn(page, seconds, mine, `zone="node-1"`)
		must(t, err)
		return total, inZone, early, late
	}
	check := func(t *testing.T, total, inZone, least, most float64) {
		t.Logf("counted %.2f s, %.2f s of it in zone 1; cpu.stat has %.2f to %.2f s", total, inZone, least, most)
		if inZone < 0.99*total || total < 0.95*least || total > 1.05*most {
			t.Error("want 99% in zone 1, and a total within 5%")
		}
	}

	t.Run("all of its time is in its zone, and none of it is published", func(t *testing.T) {
		awaitMetric(t, 10, unbounded, seconds, mine)
		before, err := readNRT()
		must(t, err)
		// Counting begins when the agent hears of the start, which under emulation can be over a second late.
		awaitMetric(t, 60, unbounded, seconds, mine)
		total, inZone, early, late := read()
		check(t, total, inZone, early, late)
		after, err := readNRT()
		must(t, err)
		if after.ResourceVersion != before.ResourceVersion {
			t.Error("the NodeResourceTopology was written")
		}
	})

	t.Run("a new agent finds it running", func(t *testing.T) {
		kubectl(t, "delete", "pod", "--namespace", release, agent.Name)
		awaitAgent(t)
		awaitMetric(t, 1, unbounded, seconds, mine)
		total0, inZone0, early0, late0 := read()
		time.Sleep(10 * time.Second)
		total1, inZone1, early1, late1 := read()
		check(t, total1-total0, inZone1-inZone0, early1-late0, late1-early0)
	})

	t.Run("the rule warns when its memory stays remote", func(t *testing.T) {
		// The memory manager kept it local. Changing cpuset.mems moves its pages.
		onNode(t, "echo 0 >"+cgroup+"/cpuset.mems")
		awaitMetric(t, 0, 0.1, "topokeeper_container_locality_ratio", mine)
		eventually(t, "a warning of remote memory", func() error {
			time.Sleep(5 * time.Second)
			if out := topokeeper(t, "decisions", "-o", "json"); !strings.Contains(out, "it runs in node-1 but most of its memory is elsewhere, chiefly in node-0") {
				return fmt.Errorf("the decisions are:\n%s", topokeeper(t, "decisions"))
			}
			return nil
		})
	})

	deletePod(t, pod)
	awaitMetric(t, 1, entries, "topokeeper_ebpf_map_entries")
	page, err := agentGet("/metrics")
	must(t, err)
	if strings.Contains(page, mine) {
		t.Error("series outlive their container")
	}
}

func TestLocalityOfAContainerThatLeavesItsMemoryBehind(t *testing.T) {
	const mine = `pod="roamer"`
	setBalancing(t, "0")
	pod := startPod(t, newPod("roamer", shared("main", append([]string{"taskset", "-c", "1"}, churn...)...)))
	awaitMetric(t, 48<<20, unbounded, "topokeeper_container_memory_bytes", mine, `zone="node-0"`)
	awaitMetric(t, 0.9, 1, "topokeeper_container_locality_ratio", mine)
	moves := awaitMetric(t, 0, unbounded, "topokeeper_container_migrations_total", mine)
	if faults, err := metric("topokeeper_container_numa_faults_total", mine); err == nil {
		t.Errorf("with balancing off there are %v faults, want no series", faults)
	}

	onNode(t, "taskset -pc 5 $(cat "+cgroupOf(t, pod)+"/cgroup.procs)")
	awaitMetric(t, moves+1, moves+1, "topokeeper_container_migrations_total", mine)
	awaitMetric(t, 0, 0.05, "topokeeper_container_locality_ratio", mine)
	top := topokeeper(t, "top")
	t.Log("\n" + top)
	if !regexp.MustCompile(`(?m)^default/roamer/main +\d% +\S+ +\S···· ████\S +\d+Mi +████\S \S····`).MatchString(top) {
		t.Error("top does not show it running in one zone with its memory in the other")
	}

	setBalancing(t, "1")
	awaitMetric(t, 1, unbounded, "topokeeper_container_numa_faults_total", mine, `access="remote"`)
	awaitMetric(t, 24<<20/4096, unbounded, "topokeeper_container_migrated_pages_total", mine)
	awaitMetric(t, 0.5, 1, "topokeeper_container_locality_ratio", mine)
}

func TestLocalityReportsHugepagesTakenBehindTheKubeletsBack(t *testing.T) {
	const missing = "topokeeper_zone_hugepages_missing_bytes"
	awaitMetric(t, 0, 0, missing)
	t.Cleanup(func() { onNode(t, "umount /tmp/huge") })
	onNode(t, "mkdir -p /tmp/huge && mount -t hugetlbfs none /tmp/huge && taskset -c 5 fallocate -l 6291456 /tmp/huge/file")
	awaitMetric(t, 6<<20, 6<<20, missing, `zone="node-1"`, `resource="hugepages-2Mi"`)
	awaitMetric(t, 0, 0, missing, `zone="node-0"`)
}
