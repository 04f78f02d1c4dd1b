//go:build linux

package locality

import (
	"math"
	"time"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// window is the least time that shares of CPU time are taken over, once a container is that old.
const window = 10 * time.Second

// followed is what is known of one container. Slices are by zone position, and nil when unknown.
type followed struct {
	Container
	cgroup hardware.Cgroup
	// labels is its name in the text format of metrics.
	labels string
	// listed is the last call to Follow that is known to have named it.
	listed *[]Container
	// arrival orders containers by when they were first seen.
	arrival                 int
	tried, counted, refused bool

	counts       hardware.Counts
	older, newer mark
	cpuShares    []float64
	cores        *float64

	memory   []int64
	memoryAt time.Time
	// confined stands in for cpuShares if the cpuset is within one zone.
	confined   []float64
	confinedAt time.Time

	remoteSince time.Time
}

// mark is an earlier reading of CPU time.
type mark struct {
	at  time.Time
	cpu []time.Duration
}

// observe takes a reading of the counters. A container that has not run since
// the older mark keeps the shares that it had.
func (f *followed) observe(now time.Time, counts hardware.Counts) {
	f.counts = counts
	if counts.CPU == nil {
		f.cpuShares, f.cores = nil, nil
		return
	}
	if now.Sub(f.newer.at) >= window {
		f.older, f.newer = f.newer, mark{now, counts.CPU}
	}
	spent := make([]time.Duration, len(counts.CPU))
	for position, total := range counts.CPU {
		spent[position] = total
		if f.older.cpu != nil {
			spent[position] -= f.older.cpu[position]
		}
	}
	shares, total := divide(spent)
	if shares != nil {
		f.cpuShares = shares
	}
	if elapsed := now.Sub(f.older.at); elapsed > 0 {
		f.cores = new(round(total.Seconds() / elapsed.Seconds()))
	}
}

// locality returns nil if nothing is known.
func (f *followed) locality(now time.Time, zones []nrt.Zone) *input.Locality {
	memory, bytes := divide(f.memory)
	l := &input.Locality{CPU: byName(f.cpuShares, zones), Memory: byName(memory, zones), MemoryBytes: bytes, Estimate: f.estimate(now)}
	if !f.remoteSince.IsZero() {
		l.RemoteSeconds = int64(now.Sub(f.remoteSince).Seconds())
	}
	if l.CPU == nil && l.Memory == nil {
		return nil
	}
	return l
}

// estimate returns the chance that a moment of CPU time and a byte, each taken at
// random, are in the same zone, or nil if that is not known. It notes whether the chance is low.
func (f *followed) estimate(now time.Time) (chance *float64) {
	cpu := f.cpuShares
	if cpu == nil {
		cpu = f.confined
	}
	if memory, _ := divide(f.memory); cpu != nil && memory != nil {
		var sum float64
		for position := range cpu {
			sum += cpu[position] * memory[position]
		}
		chance = new(round(sum))
	}
	if chance == nil || *chance >= 0.5 {
		f.remoteSince = time.Time{}
	} else if f.remoteSince.IsZero() {
		f.remoteSince = now
	}
	return chance
}

// divide returns each part's share of the total, or nil if that is zero.
func divide[T ~int64](parts []T) (shares []float64, total T) {
	for _, part := range parts {
		total += part
	}
	if total <= 0 {
		return nil, 0
	}
	shares = make([]float64, len(parts))
	for i, part := range parts {
		shares[i] = float64(part) / float64(total)
	}
	return shares, total
}

func byName(shares []float64, zones []nrt.Zone) map[string]float64 {
	if shares == nil {
		return nil
	}
	named := make(map[string]float64, len(shares))
	for position, share := range shares {
		named[zones[position].Name] = round(share)
	}
	return named
}

func round(x float64) float64 { return math.Round(x*1e4) / 1e4 }
