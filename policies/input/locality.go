package input

// Locality is where a running container's CPU time and memory went.
type Locality struct {
	// CPU and Memory map a zone's name to its share, from 0 to 1. Each is absent if it cannot be measured.
	// CPU covers the last stretch in which the container ran, not its whole life.
	CPU    map[string]float64 `json:"cpu,omitempty"`
	Memory map[string]float64 `json:"memory,omitempty"`
	// MemoryBytes is the whole that Memory divides.
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
	// Estimate is the share of memory that is local to where the container runs.
	Estimate *float64 `json:"estimate,omitempty"`
	// RemoteSeconds is for how long every reading of Estimate has been under one half.
	RemoteSeconds int64 `json:"remoteSeconds,omitempty"`
}
