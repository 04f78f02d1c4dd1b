package guard

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func TestJudge(t *testing.T) {
	type topology = v1alpha2.NodeResourceTopology
	node := func() ledgertest.Node { return nodeWith("n", 4, 2) }
	republish := func(change func(*topology)) func(*fixture) { return func(f *fixture) { f.publish(node(), change) } }
	withKubelet := func(change func(*nrt.Kubelet)) func(*fixture) {
		return func(f *fixture) {
			n := node()
			change(&n.Kubelet)
			f.add(n)
		}
	}
	later := func(d time.Duration) func(*fixture) { return func(f *fixture) { f.now = f.now.Add(d) } }
	bindOther := func(f *fixture) { f.set(on("n", cpus("ml/other", 2))) }
	reserveOther := func(f *fixture) { f.consent(f.binding(cpus("ml/other", 2), "n")) }
	terminate := func(f *fixture) {
		object := on("n", cpus("n/0", 10))
		object.DeletionTimestamp, object.Status.StartTime = new(metav1.Now()), new(metav1.Now())
		f.set(object)
	}
	fits, tooWide := cpus("ml/new", 4), cpus("ml/new", 5)
	several := podOf("ml/new", "a cpu=2 memory=1Gi", "b cpu=2 memory=1Gi")
	type steps = []func(*fixture)
	for name, tc := range map[string]struct {
		steps steps
		pod   *corev1.Pod
		want  string
	}{
		"it fits":         {nil, fits, "allowed"},
		"it does not fit": {nil, tooWide, "fit"},

		"a pod bound by any route is outstanding":   {steps{bindOther}, fits, "busy after a wait"},
		"so is a reserved one":                      {steps{reserveOther}, fits, "busy after a wait"},
		"a reservation ends":                        {steps{reserveOther, later(11 * time.Second)}, fits, "allowed"},
		"or passes to the bound pod":                {steps{reserveOther, bindOther, later(11 * time.Second)}, fits, "busy after a wait"},
		"or goes with its pod":                      {steps{reserveOther, func(f *fixture) { f.remove("ml/other") }}, fits, "allowed"},
		"a pod's own reservation is not in its way": {steps{func(f *fixture) { f.consent(f.binding(fits, "n")) }}, fits, "allowed"},
		"a dry run reserves nothing": {steps{func(f *fixture) {
			b := f.binding(cpus("ml/other", 2), "n")
			b.dryRun = true
			f.consent(b)
		}}, fits, "allowed"},
		"a pod that opts out reserves too": {steps{func(f *fixture) {
			b := f.binding(cpus("ml/other", 6), "n")
			b.skipFit = true
			f.consent(b)
		}}, fits, "busy after a wait"},
		"a pod in the room is not outstanding": {steps{bindOther, func(f *fixture) { f.add(node().Hold("ml/other", 2, ledgertest.Gi, 0, 1)) }}, fits, "allowed"},
		"nor is one that holds nothing":        {steps{func(f *fixture) { f.set(on("n", podOf("ml/other", "main memory=1Gi"))) }}, fits, "allowed"},
		"nor one whose init container is done with its GPU": {steps{func(f *fixture) {
			object := on("n", podOf("ml/other", "init nvidia.com/gpu=1", "main memory=1Gi"))
			object.Status.StartTime = new(metav1.Now())
			f.set(object)
		}}, fits, "allowed"},
		"a pod that needs no alignment is never held": {steps{bindOther}, podOf("ml/new", "main cpu=5"), "allowed"},
		"no waiting where order changes nothing": {
			steps{withKubelet(func(k *nrt.Kubelet) { k.TopologyPolicy, k.MemoryPolicy = "best-effort", "None" }), bindOther}, fits, "allowed",
		},
		"what cannot fit does not wait": {steps{bindOther}, tooWide, "fit"},

		"a terminating pod holds":             {steps{terminate, later(time.Hour)}, tooWide, "fit"},
		"until the room drops it":             {steps{terminate, func(f *fixture) { f.publish(nodeWith("n", 14, 2), func(*topology) {}) }}, tooWide, "allowed"},
		"a pod that has gone is waited for":   {steps{func(f *fixture) { f.remove("n/0") }}, tooWide, "fit after a wait"},
		"it cannot hurt one container":        {steps{func(f *fixture) { f.remove("n/0") }}, fits, "allowed"},
		"it could move the first of several":  {steps{func(f *fixture) { f.remove("n/0") }}, several, "busy after a wait"},
		"so could one that is just stopping":  {steps{terminate}, several, "busy after a wait"},
		"a long grace period holds up no pod": {steps{terminate, later(2 * time.Second)}, several, "allowed"},

		"no object":         {steps{func(f *fixture) { f.cluster.setTopologyLocked("n", nil, f.now) }}, tooWide, "allowed no_room"},
		"no room":           {steps{republish(func(o *topology) { o.Annotations = nil })}, tooWide, "allowed no_room"},
		"an earlier Node's": {steps{republish(func(o *topology) { o.OwnerReferences[0].UID = "earlier" })}, tooWide, "allowed no_room"},
		"a newer format":    {steps{republish(func(o *topology) { o.Annotations[nrt.RoomAnnotation] = `{"version":2}` })}, tooWide, "allowed format"},
		"a wrong digest":    {steps{republish(func(o *topology) { o.Zones[0].Resources[0].Available.Set(9) })}, tooWide, "allowed digest"},
		"an unmodelled option": {
			steps{withKubelet(func(k *nrt.Kubelet) { k.TopologyOptions = map[string]string{"future": "true"} }), bindOther}, tooWide, "allowed unmodelled",
		},
		"an unmodelled CPU option takes its turn": {
			steps{withKubelet(func(k *nrt.Kubelet) { k.CPUOptions = map[string]string{"align-by-socket": "true"} }), bindOther}, tooWide, "allowed unmodelled after a wait",
		},
		"a pod missing from the room for 29 s": {steps{bindOther, later(29 * time.Second)}, tooWide, "fit"},
		"and for 31 s":                         {steps{bindOther, later(31 * time.Second)}, tooWide, "allowed stale"},
		"a pod gone for 31 s":                  {steps{func(f *fixture) { f.remove("n/0") }, later(31 * time.Second)}, tooWide, "allowed stale"},
		"a stale room recovers":                {steps{bindOther, later(time.Minute), func(f *fixture) { f.remove("ml/other") }}, tooWide, "fit"},
		"a quiet node is not stale":            {steps{later(24 * time.Hour)}, tooWide, "fit"},
		"a pod that drops out of the room starts anew": {
			steps{later(time.Hour), func(f *fixture) { f.publish(nodeWith("n", 14, 2), func(*topology) {}) }}, fits, "busy after a wait",
		},
		"a broken watch": {steps{func(f *fixture) { f.cluster.failures[podsResource] = errors.New("away") }}, tooWide, "allowed watch after a wait"},

		"a zone is kept for a higher priority": {steps{func(f *fixture) { f.refuse(withPriority(1, cpus("ml/high", 4)), "m"); f.targets() }}, cpus("ml/new", 2), "busy"},
		"or the same":                          {steps{func(f *fixture) { f.refuse(cpus("ml/older", 4), "m"); f.targets() }}, cpus("ml/new", 2), "busy"},
		"but not from the pod itself":          {steps{func(f *fixture) { f.refuse(fits, "m"); f.targets() }}, fits, "allowed"},
		"unless both fit":                      {steps{func(f *fixture) { f.refuse(withPriority(1, cpus("ml/high", 2)), "m"); f.targets() }}, cpus("ml/new", 2), "allowed"},
		"but not for a lower one":              {steps{func(f *fixture) { f.refuse(withPriority(-1, cpus("ml/low", 4)), "m"); f.targets() }}, cpus("ml/new", 2), "allowed"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add(node())
			for _, step := range tc.steps {
				step(f)
			}
			if got := f.judge(f.binding(tc.pod, "n")); got != tc.want {
				t.Errorf("the verdict is %q, want %q", got, tc.want)
			}
		})
	}
}

func TestWaitingBindingsGoByPriorityAndGiveUpInTime(t *testing.T) {
	f, n := newFixture(t), nodeWith("n", 14, 16)
	synctest.Test(t, func(t *testing.T) {
		f.now = time.Now()
		f.add(n)
		f.set(on("n", cpus("ml/first", 2)))
		answers := make(chan string, 100)
		for i, priority := range []int32{0, 5, 0} {
			b := f.binding(withPriority(priority, cpus(fmt.Sprint("ml/", i), 2)), "n")
			go func() {
				v := f.cluster.decide(t.Context(), b, f.now.Add(maxWait))
				answers <- fmt.Sprint(b.object.Name, ":", v.cause, "@", time.Since(f.now))
			}()
			synctest.Wait()
		}
		for _, admitted := range []string{"ml/first", "ml/1"} {
			time.Sleep(250 * time.Millisecond)
			f.cluster.mu.Lock()
			f.add(n.Hold(admitted, 2, ledgertest.Gi, 0, 0))
			f.cluster.mu.Unlock()
		}
		if got, want := []string{<-answers, <-answers, <-answers}, []string{"1:@250ms", "0:@500ms", "2:busy@2s"}; !slices.Equal(got, want) {
			t.Errorf("the answers are %q, want %q", got, want)
		}
	})
}

func TestOnlySoManyBindingsWait(t *testing.T) {
	f := newFixture(t)
	synctest.Test(t, func(t *testing.T) {
		f.now = time.Now()
		waited := make(chan bool, 100)
		var bindings []*binding
		for _, name := range []string{"a", "b", "c", "d"} {
			f.add(nodeWith(name, 14, 16))
			f.set(on(name, cpus(name+"/first", 2)))
			for i := range 20 {
				bindings = append(bindings, f.binding(cpus(fmt.Sprint(name, "/p", i), 2), name))
			}
		}
		for _, b := range bindings {
			go func() {
				waited <- f.cluster.decide(t.Context(), b, f.now.Add(maxWait)).cause != causeBusy || time.Since(f.now) > 0
			}()
		}
		count := 0
		for range bindings {
			if <-waited {
				count++
			}
		}
		if count != maxWaiters {
			t.Errorf("%d bindings waited, want %d and the rest refused at once", count, maxWaiters)
		}
	})
}

func TestAnUnboundPodIsKeptWithoutItsEnvironment(t *testing.T) {
	object := cpus("ml/a", 2)
	object.Spec.Containers[0].Env, object.Spec.Containers[0].Args = []corev1.EnvVar{{Name: "TOKEN", Value: "s3cret"}}, []string{"s3cret"}
	object.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "s3cret", "team": "vision"}
	if kept := string(reducePod(object).unbound.encoded); strings.Contains(kept, "s3cret") || !strings.Contains(kept, "vision") {
		t.Errorf("the guard keeps %q", kept)
	}
	object.Annotations["large"] = strings.Repeat("x", 200_000)
	if kept := reducePod(object).unbound.encoded; kept != nil {
		t.Errorf("the guard keeps %d bytes of one pod", len(kept))
	}
}

func TestNothingIsLeftOfANodeThatHasGone(t *testing.T) {
	f := newFixture(t)
	f.add(nodeWith("n", 4, 2))
	f.consent(f.binding(nominated(cpus("ml/a", 2), "n", fieldManager), "n"))
	f.cluster.setNodeLocked("n", nil, f.now)
	f.cluster.setTopologyLocked("n", nil, f.now)
	for _, key := range []string{"n/0", "n/1", "ml/a"} {
		f.remove(key)
	}
	if c := f.cluster; len(c.nodes)+len(c.sorted)+len(c.pods)+len(c.reservations) > 0 {
		t.Errorf("left over: %v %v %v", c.nodes, c.pods, c.reservations)
	}
}
