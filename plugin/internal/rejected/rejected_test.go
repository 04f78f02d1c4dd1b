package rejected

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/fittext"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func empty() ledgertest.Node { return ledgertest.New("n", 2, 4, 4) }

func split() ledgertest.Node {
	return empty().Hold("ml/a", 0, 0, 2, 0).Hold("ml/b", 0, 0, 3, 1)
}

func failed(reason, message string) []*corev1.Pod {
	pod := ledgertest.Pod("ml/new", "main nvidia.com/gpu=4")
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "TOKEN", Value: "hunter2"}}
	pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason, Message: message, StartTime: new(metav1.Now().Rfc3339Copy())}
	return []*corev1.Pod{pod}
}

// bound returns pods that await the kubelet, and were bound in this order.
func bound(keys ...string) (pods []*corev1.Pod) {
	for i, key := range keys {
		pods = append(pods, ledgertest.Pod(key))
		pods[i].ResourceVersion = fmt.Sprint(9 + i)
	}
	return pods
}

const splitMessage = "No zone fits container main. node-0 has 2 of the 4 nvidia.com/gpu wanted; held by ml/a (2). " +
	"node-1 has 1 of the 4 nvidia.com/gpu wanted; held by ml/b (3). " +
	"To fit, change nvidia.com/gpu of container main from 4 to 2, or move ml/a off the node."

func TestObserve(t *testing.T) {
	const unaccounted = "Cannot tell why: no state of the node that the agent saw around that moment accounts for it."
	type observe func(ledgertest.Node, []*corev1.Pod)
	for name, tc := range map[string]struct {
		story func(observe)
		want  []string
	}{
		"the node has emptied by the time the status arrives": {want: []string{splitMessage}, story: func(see observe) {
			see(split(), nil)
			time.Sleep(time.Hour)
			pods := failed(topologyError, "")
			see(empty(), nil)
			see(empty(), pods)
			see(empty(), pods)
		}},
		"the pods that took the room arrived with it": {want: []string{splitMessage}, story: func(see observe) {
			see(empty(), nil)
			see(split(), failed(topologyError, ""))
		}},
		"the state that lists the pod is preferred, less the pod": {want: []string{splitMessage}, story: func(see observe) {
			see(split().Hold("ml/c", 0, 0, 1, 0), nil)
			pods := failed(topologyError, "")
			see(split().Hold("ml/new", 0, 0, 1, 0), nil)
			see(empty(), pods)
		}},
		"pods arrive back to back, and the last is rejected": {want: []string{splitMessage}, story: func(see observe) {
			pods := append(bound("ml/a", "ml/b"), failed(topologyError, "")...)
			pods[2].Status.StartTime.Time = time.Now().Add(time.Second)
			halfway := empty().Hold("ml/a", 0, 0, 2, 0).Hold("ml/b", 0, 0, 1, 1)
			halfway.Pods[1].Admitting = true
			see(halfway, pods[:2])
			see(split(), pods)
		}},
		"an earlier state would have rejected it too, but lacks a holder": {want: []string{splitMessage}, story: func(see observe) {
			first := empty().Hold("ml/a", 0, 0, 2, 0)
			first.Devices = first.Devices[:7]
			see(first, bound("ml/a", "ml/b", "ml/new"))
			see(split(), append(bound("ml/a", "ml/b"), failed(topologyError, "")...))
		}},
		"a pod that came later is not blamed": {want: []string{splitMessage}, story: func(see observe) {
			see(empty(), bound("ml/a", "ml/b", "ml/new"))
			see(split().Hold("ml/later", 0, 0, 1, 0), append(bound("ml/a", "ml/b", "ml/later"), failed(topologyError, "")...))
		}},
		"nor is one that was bound just after it": {want: []string{splitMessage}, story: func(see observe) {
			see(empty(), bound("ml/a", "ml/b", "ml/new", "ml/later"))
			see(split().Hold("ml/later", 0, 0, 1, 0), append(bound("ml/a", "ml/b", "ml/later"), failed(topologyError, "")...))
		}},
		"a state from long before is not blamed": {want: []string{unaccounted}, story: func(see observe) {
			see(split(), nil)
			see(empty(), nil)
			time.Sleep(time.Minute)
			see(empty(), failed(topologyError, ""))
		}},
		"a state from long after is not blamed": {want: []string{unaccounted}, story: func(see observe) {
			see(empty(), nil)
			pods := failed(topologyError, "")
			time.Sleep(time.Minute)
			see(split(), pods)
		}},
		"a rejection from before the agent started is left alone": {story: func(see observe) {
			pods := failed(topologyError, "")
			time.Sleep(time.Minute)
			see(split(), nil)
			see(split(), pods)
		}},
		"a running pod is rejected by a restarted kubelet": {want: []string{splitMessage}, story: func(see observe) {
			running, pods := failed("", ""), failed(topologyError, "")
			running[0].Status.Phase = corev1.PodRunning
			time.Sleep(time.Hour)
			see(split(), running)
			see(split(), pods)
		}},
		"other failures are not ours to explain": {story: func(see observe) {
			see(split(), failed("Evicted", ""))
			see(split(), failed(allocationError, "Allocate failed due to rpc error"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got []string
				r := New(Options{Event: func(_ *corev1.Pod, _, message string) { got = append(got, message) }})
				tc.story(func(n ledgertest.Node, pods []*corev1.Pod) {
					time.Sleep(time.Second)
					r.Observe(n.Ledger, pods)
				})
				if diff := cmp.Diff(tc.want, got); diff != "" {
					t.Errorf("events (-want +got):\n%s", diff)
				}
				if count := testutil.ToFloat64(r.rejected.WithLabelValues(topologyError)); int(count) != len(tc.want) {
					t.Errorf("counted %v rejections, want %d", count, len(tc.want))
				}
			})
		})
	}
}

func TestRejectionIsLoggedWithoutSecrets(t *testing.T) {
	dir := t.TempDir()
	log := policies.OpenLog(policies.LogOptions{Dir: dir, Node: "n"})
	r := New(Options{Log: log})
	r.Observe(split().Ledger, nil)
	r.Observe(split().Ledger, failed(topologyError, ""))
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	page, err := policies.ReadLog(t.Context(), dir, policies.Filter{At: "rejected", Namespace: "ml", Pod: "new"})
	if err != nil || len(page.Events) != 1 {
		t.Fatalf("ReadLog = %v, %v; want one event", page, err)
	}
	if event := page.Events[0]; !strings.Contains(string(event.Result), splitMessage) || strings.Contains(string(event.Input), "hunter2") {
		t.Errorf("logged %s\n%s", event.Input, event.Result)
	}
}

func TestHistoryAndMessageAreBounded(t *testing.T) {
	var got string
	r := New(Options{Event: func(_ *corev1.Pod, _, message string) { got = message }})
	for i := range 2 * maxStates {
		r.Observe(ledgertest.New(fmt.Sprint(i), 34, 2, 2).Ledger, nil)
	}
	r.Observe(ledgertest.New("n", 34, 2, 2).Ledger, failed(topologyError, ""))
	if len(r.states) > maxStates {
		t.Errorf("%d states are kept", len(r.states))
	}
	if len(got) > fittext.MaxBytes || !strings.HasSuffix(got, "more shortages. To fit, change nvidia.com/gpu of container main from 4 to 2.") {
		t.Errorf("a message of %d bytes: %s", len(got), got)
	}
}

func TestLargest(t *testing.T) {
	node := split().Hold("ml/c", 3, 60*ledgertest.Gi, 0, 1)
	node.Kubelet.MemoryPolicy = "None"
	const want = `# HELP topokeeper_largest_pod The largest pod that still fits wholly in a zone, in CPUs, bytes or devices.
# TYPE topokeeper_largest_pod gauge
topokeeper_largest_pod{resource="cpu",zone="node-0"} 6
topokeeper_largest_pod{resource="cpu",zone="node-1"} 5
topokeeper_largest_pod{resource="nvidia.com/gpu",zone="node-0"} 2
topokeeper_largest_pod{resource="nvidia.com/gpu",zone="node-1"} 1
`
	if err := testutil.CollectAndCompare(Largest(func() *nrt.Ledger { return node.Ledger }), strings.NewReader(want)); err != nil {
		t.Error(err)
	}
	for _, unread := range []*nrt.Ledger{nil, empty().Under("", "").Ledger} {
		if count := testutil.CollectAndCount(Largest(func() *nrt.Ledger { return unread })); count != 0 {
			t.Errorf("%d series for a kubelet that has not been read", count)
		}
	}
}
