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
		if len(got.Gates) != len(gatesOnSince)+len(got.UnknownGates) || slices.Contains(got.UnknownGates, "") {
			t.Errorf("gates %q give %+v", gates, got)
		}
	})
}
