package hardware

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func kernelFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		file := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func fakeCgroups(t *testing.T, files map[string]string) Cgroups {
	t.Helper()
	cgroups, err := OpenCgroups(kernelFiles(t, files))
	if err != nil {
		t.Fatal(err)
	}
	return cgroups
}

func TestCgroup(t *testing.T) {
	page := int64(os.Getpagesize())
	type reading struct {
		CPUs, Mems []int
		Memory     map[int]int64
	}
	for name, tc := range map[string]struct {
		path  string
		files map[string]string
		want  reading
	}{
		"v2 adds anonymous memory, page cache and hugepages": {"/pod/c", map[string]string{
			"cgroup.controllers":          "",
			"pod/c/cpuset.cpus.effective": "4-5,9\n",
			"pod/c/cpuset.mems.effective": "8\n",
			"pod/c/memory.numa_stat":      "anon N0=100 N8=200\nfile N0=10 N8=0\nshmem N0=7 N8=0\nanon_thp N0=0 N8=5\n",
			"pod/c/hugetlb.2MB.numa_stat": "total=2097152 N0=0 N8=2097152\n",
		}, reading{[]int{4, 5, 9}, []int{8}, map[int]int64{0: 110, 8: 200 + 2<<20}}},
		"v1 is in pages, and takes in nested cgroups": {"/pod/c", map[string]string{
			"cpuset/pod/c/cpuset.effective_cpus":  "0\n",
			"cpuset/pod/c/cpuset.effective_mems":  "0-1\n",
			"memory/pod/c/memory.numa_stat":       "total=1 N0=1 N1=0\nanon=1 N0=1 N1=0\nhierarchical_total=5 N0=2 N1=3\n",
			"hugetlb/pod/c/hugetlb.1GB.numa_stat": "total=0 N0=0 N1=0\nhierarchical_total=1073741824 N0=1073741824 N1=0\n",
		}, reading{[]int{0}, []int{0, 1}, map[int]int64{0: 2*page + 1<<30, 1: 3 * page}}},
		"crun's inner cgroup has the cpuset": {"a-b.slice:crio:c", map[string]string{
			"cgroup.controllers": "",
			"a.slice/a-b.slice/crio-c.scope/cpuset.cpus.effective":           "0-7\n",
			"a.slice/a-b.slice/crio-c.scope/container/cpuset.cpus.effective": "2\n",
			"a.slice/a-b.slice/crio-c.scope/container/cpuset.mems.effective": "0\n",
			"a.slice/a-b.slice/crio-c.scope/memory.numa_stat":                "anon N0=1\nfile N0=2\n",
		}, reading{[]int{2}, []int{0}, map[int]int64{0: 3}}},
	} {
		t.Run(name, func(t *testing.T) {
			cgroup, err := fakeCgroups(t, tc.files).Find(tc.path)
			if err != nil {
				t.Fatal(err)
			}
			var got reading
			if got.CPUs, got.Mems, err = cgroup.Cpuset(); err != nil {
				t.Fatal(err)
			}
			if got.Memory, err = cgroup.Memory([]int64{2 << 20, 1 << 30}); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestCgroupErrorsNameTheFile(t *testing.T) {
	if _, err := OpenCgroups(t.TempDir()); err == nil || !strings.Contains(err.Error(), "--cgroupfs") {
		t.Errorf("OpenCgroups of an empty directory = %v, want a remedy", err)
	}
	cgroups := fakeCgroups(t, map[string]string{"cgroup.controllers": "", "c/memory.numa_stat": "anon N0=x\n"})
	for path, want := range map[string]string{"/c": `memory.numa_stat: bad figure "N0=x"`, "/gone": "memory.numa_stat"} {
		cgroup, _ := cgroups.Find(path)
		if bytes, err := cgroup.Memory(nil); bytes != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Memory of %s = %v, %v; want an error with %q", path, bytes, err, want)
		}
	}
}

func TestReadUsage(t *testing.T) {
	const node = "devices/system/node/node8/"
	root := kernelFiles(t, map[string]string{
		node + "numastat": "numa_hit 12\nnuma_miss 3\n",
		node + "hugepages/hugepages-2048kB/nr_hugepages":    "32\n",
		node + "hugepages/hugepages-2048kB/free_hugepages":  "30\n",
		node + "hugepages/hugepages-1048576kB/nr_hugepages": "1\n",
	})
	want := Usage{map[string]int64{"numa_hit": 12, "numa_miss": 3}, map[int64]Pool{2 << 20: {32, 30}}}
	if diff := cmp.Diff(want, ReadUsage(root, 8)); diff != "" {
		t.Errorf("a pool whose free count is unreadable must be absent (-want +got):\n%s", diff)
	}
	if got := ReadUsage(root, 0); got.Allocations != nil || len(got.Hugepages) != 0 {
		t.Errorf("a missing zone gives %+v", got)
	}
}

func FuzzParseNumastat(f *testing.F) {
	f.Add("numa_hit 12\nnuma_miss 3")
	f.Fuzz(func(t *testing.T, file string) {
		counters, _ := parseNumastat(file)
		for name, n := range counters {
			if n < 0 {
				t.Errorf("%s = %d", name, n)
			}
		}
	})
}
