// Package history keeps in the decision log which pods held which CPUs, memory and devices, and reads it back for a past time.
//
// Most records hold only what changed. A series of them begins with a whole ledger, so reading never goes far back.
package history

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// maxSteps is the most changes in one series.
const maxSteps = 200

// record is the result of an event at [decisionlog.PathHoldings].
type record struct {
	// Released names the pods that no longer hold anything. Holding has the pods that are new or have changed.
	Released []string  `json:"released,omitempty"`
	Holding  []nrt.Pod `json:"holding,omitempty"`
	// Zones has an entry for each zone, in order.
	Zones []zoneUse `json:"zones"`
	// Machine is the ledger without its pods and its zones' use. Only the first record of a series has it.
	Machine *nrt.Ledger `json:"machine,omitempty"`
	// Series and Step let a reader see that a record is missing.
	Series string `json:"series"`
	Step   int    `json:"step"`
}

// zoneUse is the part of a zone that changes as pods come and go.
type zoneUse struct {
	Available   map[string]int64 `json:"available"`
	MemoryGroup []int            `json:"memoryGroup,omitempty"`
}

// state is a ledger in the parts that a record has.
type state struct {
	machine *nrt.Ledger
	zones   []zoneUse
	pods    map[string]nrt.Pod
}

func split(ledger *nrt.Ledger) state {
	s := state{
		machine: &nrt.Ledger{Node: ledger.Node, Kubelet: ledger.Kubelet, Devices: ledger.Devices},
		pods:    make(map[string]nrt.Pod, len(ledger.Pods)),
	}
	for _, zone := range ledger.Zones {
		use := zoneUse{Available: map[string]int64{}, MemoryGroup: zone.MemoryGroup}
		zone.Resources, zone.MemoryGroup = maps.Clone(zone.Resources), nil
		for name, amount := range zone.Resources {
			use.Available[name], amount.Available = amount.Available, 0
			zone.Resources[name] = amount
		}
		s.machine.Zones, s.zones = append(s.machine.Zones, zone), append(s.zones, use)
	}
	for _, pod := range ledger.Pods {
		if slices.ContainsFunc(pod.Containers, func(c nrt.Container) bool { return len(c.CPUs)+len(c.Memory)+len(c.Devices)+len(c.Claimed) > 0 }) {
			pod.Admitting = false // It ends a moment later, and is not worth a record.
			s.pods[pod.Key()] = pod
		}
	}
	return s
}

// Recorder writes a node's history. It is for one goroutine.
type Recorder struct {
	log *decisionlog.Log
	// last is made from ledger.
	ledger *nrt.Ledger
	last   state
	series string
	step   int
	// renewAt is when a new series begins although nothing has changed, so that the log never ages out its only whole ledger.
	renewAt time.Time
}

// NewRecorder returns a recorder that writes to log.
func NewRecorder(log *decisionlog.Log) *Recorder { return &Recorder{log: log} }

// Record logs how a ledger differs from the last, if it does. The ledger must not change afterwards.
func (r *Recorder) Record(ledger *nrt.Ledger) {
	current := time.Now().Before(r.renewAt)
	if current && ledger == r.ledger {
		return
	}
	before, now := r.last, split(ledger)
	r.ledger, r.last = ledger, now
	sameMachine := current && reflect.DeepEqual(before.machine, now.machine)
	next := changes(before, now)
	if sameMachine && len(next.Released)+len(next.Holding) == 0 && reflect.DeepEqual(before.zones, now.zones) {
		return
	}
	if r.step++; !sameMachine || r.step > maxSteps {
		r.series, r.step, r.renewAt = uuid.NewString(), 0, time.Now().Add(min(24*time.Hour, r.log.MaxAge()/4))
		next = changes(state{}, now)
		next.Machine = now.machine
	}
	next.Series, next.Step = r.series, r.step
	r.log.Note(decisionlog.PathHoldings, "", "", "", nil, next)
}

// changes returns a record that has the pods in order of their keys.
func changes(before, now state) record {
	next := record{Zones: now.zones}
	for key := range before.pods {
		if _, holds := now.pods[key]; !holds {
			next.Released = append(next.Released, key)
		}
	}
	for key, pod := range now.pods {
		if was := before.pods[key]; was.UID != pod.UID || !reflect.DeepEqual(was.Containers, pod.Containers) {
			next.Holding = append(next.Holding, pod)
		}
	}
	slices.Sort(next.Released)
	slices.SortFunc(next.Holding, func(a, b nrt.Pod) int { return strings.Compare(a.Key(), b.Key()) })
	return next
}
