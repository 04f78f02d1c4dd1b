// Package picture draws a node for a terminal. It uses ASCII alone, and colour
// only repeats what the letters say, so the drawing survives a pipe or a ticket.
package picture

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// The marks of what no pod holds.
const (
	reserved  = '#'
	free      = '.'
	unhealthy = '!'
	unknown   = '?'
)

const (
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	// A row of cores is at most rowWidth wide, and a bar barWidth.
	rowWidth, barWidth = 48, 32
	// noZone stands for the place of devices that name none.
	noZone = -1
)

type drawing struct {
	strings.Builder
	ledger *nrt.Ledger
	dra    []input.Device
	colour bool
	// marks has each pod's letter.
	marks map[string]byte
	label int
}

// Draw returns the picture of a node, with its DRA devices and the containers that rules deny.
func Draw(ledger *nrt.Ledger, dra []input.Device, denied []query.Denial, colour bool) string {
	d := &drawing{ledger: ledger, dra: dra, colour: colour, marks: map[string]byte{}, label: len("distance")}
	d.assignLetters()
	var empty []int
	for _, name := range ledger.ResourceNames() {
		d.label = max(d.label, len(text.Printable(name)))
	}
	for _, device := range ledger.Devices {
		d.label = max(d.label, len(text.Printable(device.Resource)))
	}
	for _, device := range dra {
		d.label = max(d.label, len(text.Printable(draName(device))))
	}
	fmt.Fprintf(d, "%s: %s\n", text.Printable(ledger.Node), text.Printable(Settings(ledger.Kubelet)))
	for i, zone := range ledger.Zones {
		if d.isEmpty(i) {
			empty = append(empty, i)
			continue
		}
		d.WriteString("\n" + text.Printable(zone.Name))
		if zone.Name != nrt.ZoneName(zone.KernelID) {
			fmt.Fprintf(d, " (NUMA node %d)", zone.KernelID)
		}
		d.WriteString("\n")
		d.cores(zone)
		d.memory(i)
		d.devices(i)
		d.distances(i)
		d.holders(i)
	}
	if len(empty) > 0 {
		fmt.Fprintf(d, "\n%s: no CPUs, memory or devices\n", d.zoneRanges(empty))
	}
	if slices.ContainsFunc(ledger.Devices, func(device nrt.Device) bool { return in(device.Zones, noZone) }) || len(d.draIn(noZone)) > 0 {
		d.WriteString("\nno known zone\n")
		d.devices(noZone)
		d.holders(noZone)
	}
	if len(denied) > 0 {
		d.WriteString("\n")
	}
	for _, c := range denied {
		d.WriteString(text.Printable(fmt.Sprintf("%s/%s/%s is denied by %s, and keeps what it holds", c.Namespace, c.Pod, c.Container, strings.Join(c.Rules, ", "))) + "\n")
	}
	if d.known() {
		d.WriteString("\n# reserved   . free or shared   A-z held by a pod   ! unhealthy\n")
	} else {
		d.WriteString("\n? there is no kubelet to say who holds it\n")
	}
	return d.String()
}

// Settings sums up how a kubelet places pods.
func Settings(k nrt.Kubelet) string {
	if k.TopologyPolicy == "" {
		return "no kubelet has been read"
	}
	return fmt.Sprintf("%s, %s scope, CPU manager %s, memory manager %s", k.TopologyPolicy, k.TopologyScope, k.CPUPolicy, k.MemoryPolicy)
}

func (d *drawing) known() bool { return d.ledger.Kubelet.TopologyPolicy != "" }

func (d *drawing) isEmpty(position int) bool {
	for _, amount := range d.ledger.Zones[position].Resources {
		if amount.Capacity > 0 {
			return false
		}
	}
	return len(d.draIn(position)) == 0 && !slices.ContainsFunc(d.ledger.Devices, func(device nrt.Device) bool { return in(device.Zones, position) })
}

func in(positions []int, position int) bool {
	return slices.Contains(positions, position) || len(positions) == 0 && position == noZone
}

// row writes one line. The body must be printable already.
func (d *drawing) row(label, body string) {
	fmt.Fprintf(d, "  %-*s  %s\n", d.label, text.Printable(label), body)
}

func (d *drawing) paint(marks []byte) string {
	if !d.colour {
		return string(marks)
	}
	var b strings.Builder
	for _, mark := range marks {
		if i := strings.IndexByte(letters, mark); i >= 0 {
			fmt.Fprintf(&b, "\x1b[%dm%c\x1b[0m", 31+i%6, mark)
		} else {
			b.WriteByte(mark)
		}
	}
	return b.String()
}

// cores draws each core as a group of its threads, and ends each row with the CPUs in it.
func (d *drawing) cores(zone nrt.Zone) {
	if len(zone.CPUs) == 0 {
		return
	}
	marks := map[int]byte{}
	for _, cpu := range zone.Reserved {
		marks[cpu] = reserved
	}
	for _, pod := range d.ledger.Pods {
		for _, c := range pod.Containers {
			for _, cpu := range c.CPUs {
				marks[cpu] = d.marks[pod.Key()]
			}
		}
	}
	rest, amount := byte(free), zone.Resources["cpu"]
	summary := fmt.Sprintf("%d of %d free", amount.Available, amount.Allocatable)
	if !d.known() {
		rest, summary = unknown, fmt.Sprintf("%d on %d cores", len(zone.CPUs), len(zone.Cores))
	} else if d.ledger.Kubelet.CPUPolicy != "static" && amount.Available == amount.Allocatable {
		summary = fmt.Sprintf("%d, all shared", len(zone.CPUs))
	}
	d.row("cpu", summary)
	threads := 1
	for _, core := range zone.Cores {
		threads = max(threads, len(core))
	}
	perRow := max(1, min(len(zone.Cores), 16, rowWidth/(threads+1)))
	for cores := range slices.Chunk(zone.Cores, perRow) {
		line := slices.Repeat([]byte{' '}, perRow*(threads+1))
		for i, core := range cores {
			for j, cpu := range core {
				line[i*(threads+1)+j] = cmp.Or(marks[cpu], rest)
			}
		}
		d.row("", d.paint(line)+" "+cpuset.New(slices.Concat(cores...)...).String())
	}
}

// memory draws a bar for ordinary memory, and one for each size of hugepage.
func (d *drawing) memory(position int) {
	resources := d.ledger.Zones[position].Resources
	names := []string{"memory"}
	capacities := map[string]int64{"memory": resources["memory"].Capacity}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		if strings.HasPrefix(name, "hugepages-") {
			names, capacities[name] = append(names, name), resources[name].Capacity
			capacities["memory"] -= resources[name].Capacity
		}
	}
	for _, name := range names {
		amount, capacity := resources[name], max(capacities[name], resources[name].Allocatable)
		size := func(bytes int64) string { return nrt.Readable(nrt.Quantity(name, bytes)) }
		switch {
		case capacity <= 0:
		case d.ledger.Kubelet.MemoryPolicy != "Static":
			d.row(name, size(capacity)+", not accounted by zone")
		default:
			d.row(name, fmt.Sprintf("[%s] %s of %s free", d.paint(d.bar(position, name, capacity)), size(amount.Available), size(amount.Allocatable)))
		}
	}
}

// bar shares out what is taken among its holders in proportion, as a block on several zones has no split of its own.
func (d *drawing) bar(position int, name string, capacity int64) []byte {
	amount := d.ledger.Zones[position].Resources[name]
	cells := func(bytes float64) int { return min(barWidth, int(bytes*barWidth/float64(capacity)+0.5)) }
	var marks []byte
	var shares []float64
	total := 0.0
	for _, pod := range d.ledger.Pods {
		for _, c := range pod.Containers {
			for _, block := range c.Memory {
				if block.Resource == name && block.Bytes > 0 && in(block.Zones, position) {
					total += float64(block.Bytes) / float64(len(block.Zones))
					marks, shares = append(marks, d.marks[pod.Key()]), append(shares, total)
				}
			}
		}
	}
	held := float64(capacity - amount.Allocatable)
	bar := slices.Repeat([]byte{reserved}, cells(held))
	for i, mark := range marks {
		for len(bar) < cells(held+float64(amount.Allocatable-amount.Available)*shares[i]/total) {
			bar = append(bar, mark)
		}
	}
	return append(bar, slices.Repeat([]byte{free}, barWidth-len(bar))...)
}

func draName(device input.Device) string { return device.Driver + " (DRA)" }

func (d *drawing) draIn(position int) []input.Device {
	return slices.DeleteFunc(slices.Clone(d.dra), func(device input.Device) bool {
		if position == noZone {
			return len(device.Zones) > 0
		}
		return !slices.Contains(device.Zones, d.ledger.Zones[position].Name)
	})
}

// devices draws a mark for each device, by resource or driver.
func (d *drawing) devices(position int) {
	holders := map[[3]string]byte{}
	for _, pod := range d.ledger.Pods {
		for _, c := range pod.Containers {
			for _, device := range c.Devices {
				holders[[3]string{device.Resource, "", device.ID}] = d.marks[pod.Key()]
			}
			for _, claimed := range c.Claimed {
				holders[[3]string{claimed.Driver, claimed.Pool, claimed.Device}] = d.marks[pod.Key()]
			}
		}
	}
	rows := map[string][]byte{}
	for _, device := range d.ledger.Devices {
		mark := cmp.Or(holders[[3]string{device.Resource, "", device.ID}], free)
		if device.Unhealthy {
			mark = unhealthy
		}
		if in(device.Zones, position) {
			rows[device.Resource] = append(rows[device.Resource], mark)
		}
	}
	for _, device := range d.draIn(position) {
		mark := byte(free)
		if device.Claim != "" {
			mark = reserved // Until a container has it.
		}
		rows[draName(device)] = append(rows[draName(device)], cmp.Or(holders[[3]string{device.Driver, device.Pool, device.ID}], mark))
	}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		marks := rows[name]
		summary := fmt.Sprintf(" %d of %d free", strings.Count(string(marks), string(free)), len(marks))
		for part := range slices.Chunk(marks, barWidth) {
			d.row(name, "["+d.paint(part)+"]"+summary)
			name, summary = "", ""
		}
	}
}

// distances groups the other zones by how far they are, which stays short where a matrix would not.
func (d *drawing) distances(position int) {
	at := map[int][]int{}
	for other, distance := range d.ledger.Zones[position].Distances {
		if other != position {
			at[distance] = append(at[distance], other)
		}
	}
	label := "distance"
	for _, distance := range slices.Sorted(maps.Keys(at)) {
		figure := strconv.Itoa(distance)
		if distance == 0 {
			figure = "unknown"
		}
		d.row(label, figure+" to "+d.zoneRanges(at[distance]))
		label = ""
	}
}

// zoneRanges spells zones as "node-1,4..7".
func (d *drawing) zoneRanges(positions []int) string {
	var numbers []int
	for _, position := range positions {
		number, _ := strconv.Atoi(strings.TrimPrefix(d.ledger.Zones[position].Name, "node-")) // Every name has this form.
		numbers = append(numbers, number)
	}
	return "node-" + strings.ReplaceAll(cpuset.New(numbers...).String(), "-", "..")
}
