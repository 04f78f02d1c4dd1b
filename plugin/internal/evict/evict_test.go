package evict

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/policies"
)

var due = policies.Denial{Evict: true, Attempts: minAttempts}

type fixture struct {
	*Evictor
	now    time.Duration
	answer error
	// asked holds the time of each request.
	asked  []time.Duration
	events []string
}

func newFixture() *fixture {
	f := &fixture{}
	f.Evictor = New(Options{
		Logger: slog.New(slog.DiscardHandler),
		Event:  func(_ *corev1.Pod, reason, message string) { f.events = append(f.events, reason+": "+message) },
		Evict: func(context.Context, *corev1.Pod) error {
			f.asked = append(f.asked, f.now)
			return f.answer
		},
	})
	return f
}

func (f *fixture) deny(denial policies.Denial, pod *corev1.Pod) {
	f.Consider(context.Background(), denial, pod, time.Unix(1e9, 0).Add(f.now))
}

func podOf(kind string, uid any) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: types.UID(fmt.Sprint(uid))}}
	if kind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, UID: types.UID(kind), Controller: new(true)}}
	}
	return pod
}

func TestWhoIsEvicted(t *testing.T) {
	static, leaving := podOf("Node", 1), podOf("", 1)
	static.Annotations, leaving.DeletionTimestamp = map[string]string{corev1.MirrorPodAnnotationKey: "x"}, new(metav1.Now())
	for name, tc := range map[string]struct {
		denial policies.Denial
		pod    *corev1.Pod
		want   int
	}{
		"a Job's pod":             {due, podOf("Job", 1), 1},
		"a pod without an owner":  {due, podOf("", 1), 1},
		"not without onDeny":      {policies.Denial{Attempts: 100}, podOf("Job", 1), 0},
		"not before some retries": {policies.Denial{Evict: true, Attempts: minAttempts - 1}, podOf("Job", 1), 0},
		"not a DaemonSet's pod":   {due, podOf("DaemonSet", 1), 0},
		"not a static pod":        {due, static, 0},
		"not one that is leaving": {due, leaving, 0},
	} {
		f := newFixture()
		if f.deny(tc.denial, tc.pod); len(f.asked) != tc.want {
			t.Errorf("%s: %d evictions, want %d", name, len(f.asked), tc.want)
		}
	}
}

func TestANodeEvictsAtALimitedRate(t *testing.T) {
	f := newFixture()
	for ; f.now < 25*time.Second; f.now += 5 * time.Second {
		for i := range 10 {
			f.deny(due, podOf("", fmt.Sprint(f.now, i)))
		}
	}
	if diff := cmp.Diff([]time.Duration{0, 0, 0, gap, 2 * gap}, f.asked); diff != "" {
		t.Error(diff)
	}
}

func TestAnOwnerWaitsLongerEachTimeAndIsForgiven(t *testing.T) {
	f := newFixture()
	for ; f.now <= 183*time.Minute; f.now += 10 * time.Second {
		f.deny(due, podOf("ReplicaSet", f.now))
	}
	for f.now = 6 * time.Hour; f.now <= 6*time.Hour+time.Minute; f.now += 10 * time.Second {
		f.deny(due, podOf("ReplicaSet", f.now))
	}
	var minutes []float64
	for _, at := range f.asked {
		minutes = append(minutes, at.Minutes())
	}
	if diff := cmp.Diff([]float64{0, 1, 3, 7, 15, 31, 63, 123, 183, 360, 361}, minutes); diff != "" {
		t.Error(diff)
	}
}

func TestAFailureIsReportedAndTriedAgain(t *testing.T) {
	for result, tc := range map[string]struct {
		answer error
		says   string
	}{
		refused: {apierrors.NewTooManyRequests("it would violate the budget", 1), "budget"},
		failed:  {apierrors.NewForbidden(corev1.Resource("pods"), "p", errors.New("no")), "agent.allowEviction"},
	} {
		f := newFixture()
		for f.answer = tc.answer; f.now <= retryWait; f.now += time.Second {
			f.deny(due, podOf("Job", 1))
		}
		if got := testutil.ToFloat64(f.results.WithLabelValues(result)); got != 2 || !strings.Contains(f.events[0], tc.says) {
			t.Errorf("%s: counted %v times, want 2, with Events %q", result, got, f.events)
		}
	}
}
