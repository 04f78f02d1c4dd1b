//go:build linux

package plugin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/kubelet"
	"github.com/topokeeper/topokeeper/plugin/internal/snapshot"
)

// writeHeadStart is the longest that a pass waits for its write.
const writeHeadStart = 25 * time.Millisecond

// pass reads the sources, and stores and publishes what follows from them.
func (a *Agent) pass(ctx context.Context) *state {
	start := time.Now()
	a.busySince.Store(start.UnixNano())
	defer a.busySince.Store(0)
	previous := a.current.Load()
	next := *previous

	// 1. The pods come before the kubelet, so that each pod under the fingerprint has been charged.
	node, pods, apiErr := a.cluster.State()
	read := a.kubelet.Read(ctx, pods)

	// 2. Make the snapshot.
	next.Snapshot, next.pendingConfig = previous.Next(a.update(previous.Snapshot, &read, node, pods)), read.PendingConfig
	if read.Err == nil {
		next.kubeletRead = start
	}

	// 3. Build the object, if all that goes into it is known.
	next.stale = nil
	if next.Kubelet != snapshot.KubeletAbsent {
		next.stale = cmp.Or(read.Err, apiErr)
	}
	if a.publisher != nil {
		next.stale = cmp.Or(next.stale, read.ConfigErr)
	}
	if next.stale == nil {
		a.build(ctx, &next, node)
	}

	// 4. Publish it.
	a.current.Store(&next)
	writing := a.publish(previous, &next)
	a.metrics.passSeconds.Observe(time.Since(start).Seconds())
	if writing {
		// Nothing read now could be sent before this write ends, so leave it the CPU.
		select {
		case <-a.written:
		case <-time.After(writeHeadStart):
		}
	}

	// 5. Tell the parts that keep state of their own.
	a.announce(previous, &next)
	all := slices.Collect(maps.Values(pods))
	a.dra.Observe(all)
	if read.Err == nil && a.o.Log != nil {
		a.rejected.Observe(next.Ledger, all)
		if a.handover.inCharge.Load() {
			a.history.Record(next.Ledger)
		}
	}
	a.sources.set(query.SourcePodResources, "", read.Err)
	a.sources.set(query.SourceCheckpoints, "", read.CheckpointErr)
	if read.Err == nil {
		a.sources.set(query.SourceKubeletConfig, cmp.Or(read.Config.Note, read.Config.Source), read.ConfigErr)
	}
	if !errors.Is(apiErr, kube.ErrNotYet) {
		a.sources.set(query.SourceAPIServer, "", apiErr)
	}
	return &next
}

// update joins a read of the kubelet with the other sources.
func (a *Agent) update(previous *snapshot.Snapshot, read *kubelet.Result, node *corev1.Node, pods map[string]*corev1.Pod) snapshot.Update {
	u := snapshot.Update{Node: node}
	switch {
	case read.Err != nil && a.cluster == nil && a.kubelet.Absent():
		u.Kubelet = snapshot.KubeletAbsent
	case read.Err != nil || read.ConfigErr != nil:
		u.Kubelet = snapshot.KubeletFailed
	}
	if read.Err != nil {
		return u
	}

	reading := read.Reading
	reading.Node, reading.Pods, reading.Machine, reading.KernelZoneNames = a.o.Node, pods, previous.Reading.Machine, a.o.KernelZoneNames
	if read.Restarted {
		reading.Machine = a.rediscover(reading.Machine)
	}
	if node != nil {
		reading.Kubelet.Version = node.Status.NodeInfo.KubeletVersion
	}
	reading.ClaimedCPUs = previous.ClaimedCPUs(&reading, a.containers.List)
	u.Reading, u.Ledger = &reading, a.accountant.Account(&reading)
	u.Reconcile, u.AssignedAt = cmp.Or(read.Config.Reconcile.Duration, kubelet.DefaultReconcile), time.Now()
	if !previous.Known {
		// In the first reading, the checkpoint's modification time stands in for when the CPUs were assigned.
		u.AssignedAt = a.kubelet.CPUsChanged()
	}
	return u
}

// rediscover reads the hardware again. The kubelet takes up new hugepages or CPUs only when it restarts, so that is the time.
func (a *Agent) rediscover(last hardware.Machine) hardware.Machine {
	machine, err := hardware.Discover(a.o.Sysfs)
	if err != nil {
		a.o.Logger.Warn("keeping the hardware as last read", "error", err)
		return last
	}
	a.reportHardware(machine)
	return machine
}

func (a *Agent) reportHardware(machine hardware.Machine) {
	var err error
	if len(machine.Faults) > 0 {
		err = errors.New(strings.Join(machine.Faults, "; "))
	}
	a.sources.set(query.SourceHardware, "", err)
}

func (a *Agent) warnOfZoneNames(ledger *nrt.Ledger) {
	if last := len(ledger.Zones) - 1; ledger.Zones[last].Name != nrt.ZoneName(last) {
		a.o.Logger.Warn("the zones' names have gaps, which scheduler-plugins' NodeResourceTopologyMatch cannot use; with that scheduler, set --zone-names=position")
	}
}

// ingredients are what an object is built from. Most passes find them unchanged.
type ingredients struct {
	ledger *nrt.Ledger
	pods   map[string]*corev1.Pod
	terms  nrt.Terms
}

// sameAs is false where pods are excluded, as their memory is then worked out from the checkpoints again.
func (i ingredients) sameAs(other ingredients) bool {
	return i.ledger == other.ledger && maps.Equal(i.pods, other.pods) && reflect.DeepEqual(i.terms, other.terms) && len(i.terms.ExcludedPods) == 0
}

// build keeps the last object's address if nothing in it has changed.
func (a *Agent) build(ctx context.Context, s *state, node *corev1.Node) {
	terms := nrt.Terms{NoFingerprint: a.o.NoFingerprint}
	if node != nil {
		terms.NodeUID = node.UID
	}
	if a.o.Engine != nil {
		policy := a.o.Engine.State()
		s.excluded = a.exclusions(ctx, s.Snapshot)
		terms.ExcludedResources, terms.ExcludedPods = s.excluded.Resources, s.excluded.Pods
		terms.SharedInformer, terms.FingerprintRule = policy.InformerMode == "Shared", policy.FingerprintRule
	}
	from := ingredients{s.Ledger, s.Reading.Pods, terms}
	if from.sameAs(s.builtFrom) {
		return
	}
	object, counted := nrt.Build(s.Reading, s.Ledger, terms)
	s.counted, s.builtFrom = counted, from
	if !nrt.SameContent(s.object, object) || !maps.Equal(s.object.Annotations, object.Annotations) || !slices.Equal(s.object.OwnerReferences, object.OwnerReferences) {
		s.object = object
	}
}

// publish hands the object to the publisher, and says whether a write will follow.
func (a *Agent) publish(previous, next *state) bool {
	if a.publisher == nil {
		return false
	}
	a.written.Take()
	if next.stale != nil {
		a.publisher.Set(nil)
		return false
	}
	a.publisher.Set(next.object)
	return next.object != previous.object && a.handover.inCharge.Load()
}

// announce wakes the goroutines that work from the loop's results.
func (a *Agent) announce(previous, next *state) {
	a.locality.SetZones(next.Ledger.Zones)
	if next.object != previous.object {
		a.objectChanged.Raise()
	}
	if next.Node != previous.Node || next.Known != previous.Known {
		a.auditor.AuditAll()
	}
	if next.Reassigned {
		a.auditor.AuditChanged()
	}
	if next.pendingConfig != previous.pendingConfig && next.pendingConfig != "" {
		a.o.Logger.Warn(next.pendingConfig)
	}
	podsChanged := next.Reassigned || next.InFlux || len(next.Ledger.Pods) != len(previous.Ledger.Pods) || next.object != previous.object
	if podsChanged && !a.sources.ok(query.SourceNRI) {
		a.listContainers.Raise()
	}
}
