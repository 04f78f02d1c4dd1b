package cgroup

import (
	"path"
	"testing"
)

func TestPath(t *testing.T) {
	for name, tc := range map[string]struct{ given, want string }{
		"containerd with cgroupfs": {"/kubepods/burstable/pod1-2/abc", "/kubepods/burstable/pod1-2/abc"},
		"CRI-O with cgroupfs":      {"/kubepods/pod1/crio-abc", "/kubepods/pod1/crio-abc"},
		"containerd with systemd": {
			"kubepods-burstable-pod1_2.slice:cri-containerd:abc",
			"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/cri-containerd-abc.scope",
		},
		"CRI-O with systemd":             {"kubepods-pod1.slice:crio:abc", "/kubepods.slice/kubepods-pod1.slice/crio-abc.scope"},
		"a slice that is spelt out":      {"/a.slice/a-b.slice:crio:abc", "/a.slice/a-b.slice/crio-abc.scope"},
		"no slice means system.slice":    {":docker:abc", "/system.slice/docker-abc.scope"},
		"the root slice":                 {"-.slice:docker:abc", "/docker-abc.scope"},
		"colons in a plain path":         {"/a:b:c", "/a:b:c"},
		"a path cannot leave the mount":  {"../../etc", "/etc"},
		"nothing is not the root cgroup": {"", ""},
		"nor is a path that comes back":  {"/a/..", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := Path(tc.given); got != tc.want || (err != nil) != (tc.want == "") {
				t.Errorf("Path(%q) = %q, %v; want %q", tc.given, got, err, tc.want)
			}
		})
	}
}

func FuzzPath(f *testing.F) {
	f.Add("a-b.slice:crio:../../..")
	f.Fuzz(func(t *testing.T, given string) {
		if got, err := Path(given); err == nil && (got == "/" || !path.IsAbs(got) || got != path.Clean(got)) {
			t.Errorf("Path(%q) = %q", given, got)
		}
	})
}

func FuzzAddNUMAStat(f *testing.F) {
	for _, file := range []string{"anon N0=1 N4=2\n", "anon=3 N0=1 N1=2", "anon N0=-1", "anon N-1=1", "anon"} {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		sums := map[int]int64{}
		if AddNUMAStat(sums, file, 1, "anon") != nil {
			return
		}
		for node, sum := range sums {
			if node < 0 || sum < 0 {
				t.Errorf("node %d has %d bytes", node, sum)
			}
		}
	})
}
