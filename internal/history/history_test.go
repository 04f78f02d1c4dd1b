package history

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// ledgerOf returns a node on which the pod p<i> holds CPU i for each i that is set.
func ledgerOf(held [8]bool) *nrt.Ledger {
	ledger, cpus := &nrt.Ledger{Node: "worker"}, nrt.Amount{Capacity: 8, Allocatable: 8, Available: 8}
	for cpu, holds := range held {
		if holds {
			cpus.Available--
			ledger.Pods = append(ledger.Pods, nrt.Pod{Namespace: "ml", Name: fmt.Sprint("p", cpu), Containers: []nrt.Container{{Name: "main", CPUs: []int{cpu}}}})
		}
	}
	ledger.Zones = []nrt.Zone{{Name: "node-0", Distances: []int{10}, Resources: map[string]nrt.Amount{"cpu": cpus}}}
	return ledger
}

// moment returns a time that no record shares, as the log keeps microseconds.
func moment() time.Time {
	time.Sleep(2 * time.Microsecond)
	defer time.Sleep(2 * time.Microsecond)
	return time.Now()
}

func records(t *testing.T, log *decisionlog.Log) []decisionlog.Event {
	t.Helper()
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	page, err := log.Query(t.Context(), decisionlog.Filter{At: "holdings"})
	if err != nil {
		t.Fatal(err)
	}
	return page.Events
}

func TestEveryPastLedgerIsReadBack(t *testing.T) {
	log, random := decisionlog.Open(decisionlog.Options{Dir: t.TempDir()}), rand.New(rand.NewPCG(1, 2))
	recorder, start := NewRecorder(log), moment()
	var held [8]bool
	past := map[time.Time]*nrt.Ledger{}
	const changes = maxSteps + 60
	for i := range changes {
		cpu := random.IntN(len(held))
		held[cpu] = !held[cpu]
		ledger := ledgerOf(held)
		if i >= 20 {
			ledger.Kubelet.CPUPolicy = "static"
		}
		if i == 40 {
			recorder = NewRecorder(log) // The agent restarts.
		}
		recorder.Record(ledger)
		if i%7 == 0 || i > changes-22 {
			past[moment()] = ledger
		}
		withSharedPod := *ledger
		withSharedPod.Pods = append(slices.Clone(ledger.Pods), nrt.Pod{Namespace: "web", Name: "shared", Containers: []nrt.Container{{Name: "main"}}})
		recorder.Record(&withSharedPod)
	}
	if got := len(records(t, log)); got != changes {
		t.Errorf("%d changes left %d records", changes, got)
	}
	for when, want := range past {
		got, recorded, err := At(t.Context(), when, log.Query)
		if diff := cmp.Diff(want, got); diff != "" || err != nil || recorded.After(when) {
			t.Fatalf("at %s, recorded at %s: %v (-want +got):\n%s", when, recorded, err, diff)
		}
	}
	if _, _, err := At(t.Context(), start, log.Query); !errors.Is(err, ErrNotRecorded) {
		t.Errorf("before the first record: %v", err)
	}
}

func TestAMissingRecordIsNotGuessed(t *testing.T) {
	log := decisionlog.Open(decisionlog.Options{Dir: t.TempDir()})
	recorder := NewRecorder(log)
	for _, held := range [][8]bool{{}, {true}, {true, true}} {
		recorder.Record(ledgerOf(held))
	}
	all := records(t, log)
	for _, lost := range []int{1, 2} {
		_, _, err := At(t.Context(), time.Now(), func(context.Context, decisionlog.Filter) (decisionlog.Page, error) {
			return decisionlog.Page{Events: slices.Delete(slices.Clone(all), lost, lost+1)}, nil
		})
		if !errors.Is(err, ErrNotRecorded) {
			t.Errorf("without record %d: %v", lost, err)
		}
	}
}

func TestAQuietNodeIsRecordedAgainBeforeItAgesOut(t *testing.T) {
	log := decisionlog.Open(decisionlog.Options{Dir: t.TempDir(), MaxAge: 4 * time.Hour})
	recorder := NewRecorder(log)
	recorder.Record(ledgerOf([8]bool{true}))
	recorder.renewAt = recorder.renewAt.Add(-time.Hour)
	recorder.Record(ledgerOf([8]bool{true}))
	if got := len(records(t, log)); got != 2 {
		t.Errorf("got %d records, want 2", got)
	}
}
