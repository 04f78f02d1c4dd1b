package objects

import (
	"slices"
	"testing"
)

func TestNewCluster(t *testing.T) {
	for _, tc := range []struct {
		version, gates, wantVersion string
		wantTaints, wantList        bool
	}{
		{"1.33", "", "1.33", false, false},
		{"v1.35.2-gke.100", "", "1.35", false, true},
		{"1.36", "", "1.36", true, true},
		{"1.34", " DRADeviceTaints = true, DRAPrioritizedList=false,", "1.34", true, false},
	} {
		got, err := NewCluster(tc.version, tc.gates)
		if err != nil || got.Version != tc.wantVersion || got.Gates["DRADeviceTaints"] != tc.wantTaints || got.Gates["DRAPrioritizedList"] != tc.wantList {
			t.Errorf("%+v: got %+v, %v", tc, got, err)
		}
	}
}

func TestKueueVersionSetsItsGates(t *testing.T) {
	for version, want := range map[string][3]bool{"0.13": {}, "0.18": {true}, "v0.19.2": {true, true}, "0.20": {true, true, true}} {
		c, err := NewClusterWithKueue(LatestKubernetes, version, "")
		if got := [3]bool{c.Gates["TopologyAwareScheduling"], c.Gates["TASMultiLayerTopology"], c.Gates["TASGroupedPodSetSlicing"]}; err != nil || got != want {
			t.Errorf("%s gives %v, %v; want %v", version, got, err, want)
		}
	}
	for _, version := range []string{"", "latest", "1.34", "0.2"} {
		if _, err := NewClusterWithKueue(LatestKubernetes, version, ""); err == nil {
			t.Errorf("%q was taken for a version of Kueue", version)
		}
	}
}

func FuzzNewCluster(f *testing.F) {
	f.Add("v1.34.3", "A=true,DRADeviceTaints=0")
	f.Fuzz(func(t *testing.T, version, gates string) {
		got, err := NewCluster(version, gates)
		if err != nil {
			return
		}
		if again, err := NewCluster(got.Version, ""); err != nil || again.Version != got.Version {
			t.Errorf("version %q does not read back: %v", got.Version, err)
		}
		if len(got.Gates) != len(kubernetesGates)+len(kueueGates)+len(got.UnknownGates) || slices.Contains(got.UnknownGates, "") {
			t.Errorf("gates %q give %+v", gates, got)
		}
	})
}
