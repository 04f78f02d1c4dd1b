package picture

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// assignLetters goes through the alphabet. Once that is used up, a letter repeats only in another zone, while it can.
func (d *drawing) assignLetters() {
	taken := map[[2]int]bool{}
	for _, pod := range d.ledger.Pods {
		var positions []int
		for position := noZone; position < len(d.ledger.Zones); position++ {
			if slices.ContainsFunc(pod.Containers, func(c nrt.Container) bool { return len(d.heldIn(c, position)) > 0 }) {
				positions = append(positions, position)
			}
		}
		if positions == nil {
			continue
		}
		letter := len(d.marks) % len(letters)
		for range letters {
			if slices.ContainsFunc(positions, func(position int) bool { return taken[[2]int{position, letter}] }) {
				letter = (letter + 1) % len(letters)
			}
		}
		for _, position := range positions {
			taken[[2]int{position, letter}] = true
		}
		d.marks[pod.Key()] = letters[letter]
	}
}

// holders lists the containers that have something in a zone.
func (d *drawing) holders(position int) {
	var marks []byte
	var owners, holdings []string
	width := 0
	for _, pod := range d.ledger.Pods {
		for _, c := range pod.Containers {
			if held := d.heldIn(c, position); len(held) > 0 {
				owner := text.Printable(strings.TrimSuffix(pod.Key()+"/"+c.Name, "/"))
				if c.Init {
					owner += " (init)"
				}
				marks, owners, holdings = append(marks, d.marks[pod.Key()]), append(owners, owner), append(holdings, strings.Join(held, ", "))
				width = max(width, len(owner))
			}
		}
	}
	for i, owner := range owners {
		fmt.Fprintf(d, "  %s  %-*s  %s\n", d.paint(marks[i:i+1]), width, owner, text.Printable(holdings[i]))
	}
}

func (d *drawing) heldIn(c nrt.Container, position int) []string {
	var held []string
	if position != noZone && len(c.CPUs) > 0 {
		if cpus := cpuset.New(c.CPUs...).Intersection(cpuset.New(d.ledger.Zones[position].CPUs...)); !cpus.IsEmpty() {
			held = append(held, "cpu "+cpus.String())
		}
	}
	for _, block := range c.Memory {
		if block.Bytes > 0 && in(block.Zones, position) {
			entry := block.Resource + " " + nrt.Readable(nrt.Quantity(block.Resource, block.Bytes))
			if len(block.Zones) > 1 {
				entry += " across " + d.zoneRanges(block.Zones)
			}
			held = append(held, entry)
		}
	}
	counts := map[string]int{}
	for _, device := range c.Devices {
		if in(device.Zones, position) {
			counts[device.Resource]++
		}
	}
	for _, claimed := range c.Claimed {
		if slices.ContainsFunc(d.draIn(position), func(device input.Device) bool {
			return claimed.Driver == device.Driver && claimed.Pool == device.Pool && claimed.Device == device.ID
		}) {
			counts[claimed.Driver]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		held = append(held, fmt.Sprint(name, " ", counts[name]))
	}
	return held
}
