package nrt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// maxRoomDevices bounds the work that one room can cause. A plugin that hands out shares of a GPU's memory lists thousands.
const maxRoomDevices = 100_000

// roomState is the annotation's content. Its lists have one entry for each of the object's zones.
type roomState struct {
	Version int `json:"version"`
	// Digest covers the object's zones and attributes, since a writer that knows nothing of rooms carries an old one along.
	Digest string `json:"digest"`
	// Unknown says why no verdict can be given. The fields below are then left out.
	Unknown string  `json:"unknown,omitempty"`
	Kubelet Kubelet `json:"kubelet,omitzero"`
	// CPUs has a letter for each thread, core by core: f is free, t taken and r reserved. A capital starts a core.
	CPUs []string `json:"cpus,omitempty"`
	// Memory has the allocatable and the free bytes of memory and of each size of hugepages.
	Memory map[string][][2]int64 `json:"memory,omitempty"`
	// Groups has, as a bit mask, the zones that each zone's pinned memory spans.
	Groups  []zoneset.Set            `json:"groups,omitempty"`
	Devices map[string][]deviceCount `json:"devices,omitempty"`
	// Astray has the devices whose plugin names only NUMA nodes that do not exist.
	Astray map[string][]deviceCount `json:"astray,omitempty"`
	// Pods is the sorted hashes of the pods that are accounted for, without separators.
	Pods string `json:"pods,omitempty"`
}

// deviceCount is a bit mask of zones, and how many of the devices that are in exactly those are free, taken and unhealthy.
type deviceCount [4]uint64

// The states in the order of threadLetters and of a deviceCount.
var roomStates = [...]admit.State{admit.Free, admit.Taken, admit.Reserved}

const threadLetters, coreLetters = "ftr", "FTR"

// roomIndex returns a state's place in roomStates. What an init container had stays with its pod.
func roomIndex(state admit.State) int {
	if state == admit.Reusable {
		state = admit.Taken
	}
	return slices.Index(roomStates[:], state)
}

// store takes the managers' state from n, without changing what s shares with other rooms.
// The devices of a resource that n lacks stay as they are.
func (s *roomState) store(n admit.Node) {
	s.CPUs, s.Groups, s.Memory = lettersOf(n), nil, map[string][][2]int64{}
	for position, zone := range n.Zones {
		s.Groups = append(s.Groups, zone.Group)
		for resource, allocatable := range zone.Allocatable {
			if s.Memory[resource] == nil {
				s.Memory[resource] = make([][2]int64, len(n.Zones))
			}
			s.Memory[resource][position] = [2]int64{allocatable, zone.Free[resource]}
		}
	}
	s.Devices, s.Astray = withCounts(s.Devices, n.Devices, false), withCounts(s.Astray, n.Devices, true)
}

// lettersOf spells each zone's threads, core by core.
func lettersOf(n admit.Node) []string {
	// sibling leads from a thread to the next one of its core, and is 0 at the last.
	sibling := make([]int, len(n.Threads))
	for i, t := range slices.Backward(n.Threads) {
		if i != t.Core {
			sibling[i], sibling[t.Core] = sibling[t.Core], i
		}
	}
	zones := make([]strings.Builder, len(n.Zones))
	for i, t := range n.Threads {
		if i != t.Core {
			continue
		}
		zones[t.Zone].WriteByte(coreLetters[roomIndex(t.State)])
		for next := sibling[i]; next != 0; next = sibling[next] {
			zones[n.Threads[next].Zone].WriteByte(threadLetters[roomIndex(n.Threads[next].State)])
		}
	}
	letters := make([]string, len(zones))
	for position := range zones {
		letters[position] = zones[position].String()
	}
	return letters
}

func withCounts(before map[string][]deviceCount, devices []admit.Device, astray bool) map[string][]deviceCount {
	counted := map[string][]deviceCount{}
	for _, d := range devices {
		if d.ZoneMissing != astray {
			continue
		}
		counts := counted[d.Resource]
		i, found := slices.BinarySearchFunc(counts, uint64(d.Zones), func(c deviceCount, zones uint64) int { return cmp.Compare(c[0], zones) })
		if !found {
			counts = slices.Insert(counts, i, deviceCount{uint64(d.Zones)})
			counted[d.Resource] = counts
		}
		counts[i][1+roomIndex(d.State)]++
	}
	after := map[string][]deviceCount{}
	maps.Copy(after, before)
	maps.Copy(after, counted)
	return after
}

// load gives n, which has its zones already, the managers' state. Of the devices it gives only the wanted resources.
func (s *roomState) load(n *admit.Node, wanted func(resource string) bool) {
	count := 0
	for _, letters := range s.CPUs {
		count += len(letters)
	}
	n.Threads, n.Devices = make([]admit.Thread, 0, count), nil
	for position := range n.Zones {
		core := 0
		for _, letter := range []byte(s.CPUs[position]) {
			index := strings.IndexByte(coreLetters+threadLetters, letter)
			if index < len(coreLetters) {
				core = len(n.Threads)
			}
			n.Threads = append(n.Threads, admit.Thread{Zone: position, Core: core, State: roomStates[index%len(roomStates)]})
		}
		zone := &n.Zones[position]
		zone.Group, zone.Allocatable, zone.Free = s.Groups[position], map[string]int64{}, map[string]int64{}
		for resource, amounts := range s.Memory {
			zone.Allocatable[resource], zone.Free[resource] = amounts[position][0], amounts[position][1]
		}
	}
	add := func(resource string, counts []deviceCount, astray bool) {
		for _, c := range counts {
			for i, state := range roomStates {
				device := admit.Device{Resource: resource, Zones: zoneset.Set(c[0]), State: state, ZoneMissing: astray}
				n.Devices = append(n.Devices, slices.Repeat([]admit.Device{device}, int(c[1+i]))...)
			}
		}
	}
	for _, resource := range s.deviceResources() {
		if wanted(resource) {
			add(resource, s.Devices[resource], false)
			add(resource, s.Astray[resource], true)
		}
	}
}

func (s *roomState) deviceResources() []string {
	return sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(s.Devices)), maps.Keys(s.Astray)))
}

// hasZones says whether the topology manager has a say in which devices of a resource a pod gets.
func (s *roomState) hasZones(resource string) bool {
	return len(s.Astray[resource]) > 0 || slices.ContainsFunc(s.Devices[resource], func(c deviceCount) bool { return c[0] != 0 })
}

// validate returns an error for a state that no agent would write for so many zones.
func (s *roomState) validate(zones int) error {
	if len(s.Pods)%podHashLength != 0 {
		return errors.New("its list of pods is cut short")
	}
	if s.Unknown != "" {
		return nil
	}
	if zones == 0 || zones > zoneset.Max || len(s.CPUs) != zones || len(s.Groups) != zones {
		return fmt.Errorf("it does not describe the object's %d zones", zones)
	}
	beyond := ^zoneset.First(zones)
	for position, letters := range s.CPUs {
		if strings.Trim(letters, coreLetters+threadLetters) != "" || letters != "" && unicode.IsLower(rune(letters[0])) {
			return errors.New("it has an unknown state of a CPU")
		}
		if group := s.Groups[position]; group&beyond != 0 || group != 0 && !group.Has(position) {
			return errors.New("it has a group of memory in the wrong zones")
		}
	}
	for resource, amounts := range s.Memory {
		if !admit.IsMemory(resource) || len(amounts) != zones || slices.ContainsFunc(amounts, func(a [2]int64) bool { return a[1] < 0 || a[1] > a[0] || a[0] > 1<<54 }) {
			return errors.New("it has impossible amounts of memory")
		}
	}
	var devices uint64
	for _, resource := range s.deviceResources() {
		for _, c := range slices.Concat(s.Devices[resource], s.Astray[resource]) {
			if devices += c[1] + c[2] + c[3]; max(devices, c[1], c[2], c[3]) > maxRoomDevices {
				return fmt.Errorf("it has more than %d devices", maxRoomDevices)
			}
			if zoneset.Set(c[0])&beyond != 0 || resource == admit.CPU || admit.IsMemory(resource) {
				return errors.New("it has a device that cannot exist")
			}
		}
	}
	return nil
}
