package kubelet

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/topokeeper/topokeeper/internal/atomicfile"
)

// runningFile, in the agent's state directory, lets the next agent know what this one found.
const runningFile = "kubelet-config.json"

// runningConfig is what the configuration files held when a kubelet was first seen.
// The kubelet reads them only at its start, so a later edit is not in force.
type runningConfig struct {
	// Started is the modification time of the podresources socket, which the kubelet makes anew at each start.
	Started time.Time `json:"started"`
	Config  Config    `json:"config"`
	// Unsure says that the files were already newer than the kubelet.
	Unsure bool `json:"unsure,omitempty"`
}

// loadRunning returns the zero value if there is nothing usable in stateDir.
func loadRunning(stateDir string) (running runningConfig) {
	path := filepath.Join(stateDir, runningFile)
	if info, err := os.Stat(path); stateDir == "" || err != nil || !info.Mode().IsRegular() || info.Size() > maxConfigz {
		return runningConfig{}
	}
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &running) != nil {
		return runningConfig{}
	}
	return running
}

// update takes what the files hold now. It returns the settings in force, and a sentence if an edit is pending.
func (r *runningConfig) update(files Config, started time.Time, stateDir string) (inForce Config, pending string) {
	if !r.Started.Equal(started) || r.Config.Source != files.Source {
		*r = runningConfig{Started: started, Config: files, Unsure: files.modified.After(started)}
		if data, err := json.Marshal(r); err == nil && stateDir != "" {
			// Without the file, the next agent says that it is unsure.
			_ = atomicfile.Write(filepath.Join(stateDir, runningFile), data, 0o600)
		}
	}
	inForce = r.Config
	inForce.Note, inForce.modified = files.Note, files.modified
	switch {
	case !sameSettings(inForce, files):
		pending = files.Source + " has settings that take effect, and are published, when the kubelet restarts"
	case r.Unsure:
		pending = files.Source + " changed after the kubelet started, so the published settings may not be in force until it restarts"
	}
	return inForce, pending
}

// sameSettings compares the stored form, in which an empty map is the same as none.
func sameSettings(a, b Config) bool {
	first, errA := json.Marshal(a)
	second, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}
