//go:build unix

package policies

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/topokeeper/topokeeper/internal/filelock"
)

func TestTheMarkerOfALivingProcessIsNoDeath(t *testing.T) {
	dir := t.TempDir()
	policyTree{markerPrefix + "0": "x"}.write(t, dir)
	marker, err := os.Open(filepath.Join(dir, markerPrefix+"0"))
	if err != nil || !filelock.Try(marker) {
		t.Fatalf("cannot lock the marker: %v", err)
	}
	alive := readMarkers(dir)
	marker.Close()
	if dead := readMarkers(dir); len(alive) != 0 || dead[marker.Name()] != 1 {
		t.Errorf("got %v while it was locked, and %v afterwards", alive, dead)
	}
}
