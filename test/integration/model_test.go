//go:build integration

package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/sim"
)

var (
	soak      = flag.Bool("soak", false, "run TestModel for many seeds and rounds")
	modelSeed = flag.Uint64("model-seed", 1, "TestModel's first seed")
)

// TestModel plays random events and faults, and after each round compares the object with a model that shares no code with the agent.
func TestModel(t *testing.T) {
	t.Parallel()
	seeds, rounds := uint64(1), 25
	if *soak {
		seeds, rounds = 10, 100
	}
	server, err := apiserver.Start(t.Context())
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.InstallCRD(t.Context()))
	for seed := *modelSeed; seed < *modelSeed+seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{rig: newRig(t, server), random: rand.New(rand.NewPCG(seed, 0)), policy: "single-numa-node", broken: map[string]bool{}}
			m.Runtime.Deliveries = func() int { return []int{0, 1, 1, 2}[m.random.IntN(4)] }
			m.startAgent()
			m.awaitReady()
			outOfRange := m.watchRanges()
			for round := range rounds {
				end := m.fault(round)
				for range 1 + m.random.IntN(6) {
					m.event()
				}
				end()
				m.await(fmt.Sprint("round ", round), func(object *v1alpha2.NodeResourceTopology) error { return differ(m.want(), summarize(object)) })
			}
			select {
			case figure := <-outOfRange:
				t.Error(figure)
			default:
			}
		})
	}
}

// The stages of a pod's life.
const (
	bound = iota
	pulling
	running
	finished
)

type modelPod struct {
	sim.Pod
	stage int
}

type model struct {
	*rig
	random *rand.Rand
	pods   []*modelPod
	made   int
	policy string
	broken map[string]bool
	// These mirror the config file.
	noGPUs, sharedInformer, noBatch bool
}

// fault begins one, or none, and returns what ends it. Every kind comes up within the first rounds.
func (m *model) fault(round int) (end func()) {
	kind := round
	if round > 7 {
		kind = m.random.IntN(12)
	}
	switch {
	case kind == 1:
		m.Kubelet.Stop()
		m.policy = []string{"none", "best-effort", "restricted", "single-numa-node"}[m.random.IntN(4)]
		m.change(func(s *sim.State) { s.Policy, s.ListsFinished = m.policy, m.random.IntN(2) == 0 })
		return func() { must(m.t, m.Kubelet.Start()) }
	case kind == 2:
		m.change(func(s *sim.State) { s.Throttled = true })
		return func() { m.change(func(s *sim.State) { s.Throttled = false }) }
	case kind == 3:
		m.Runtime.Stop()
		return func() { must(m.t, m.Runtime.Start()) }
	case kind == 4:
		m.gate.SetDown(true)
		return func() { m.gate.SetDown(false) }
	case kind == 5:
		m.killAgent()
		return func() { m.startAgent() }
	case kind == 6:
		must(m.t, m.api.NRTs().Delete(m.ctx, m.name, metav1.DeleteOptions{}))
	case round%50 == 7:
		return func() {
			m.api.Kill()
			must(m.t, m.api.Resume(m.ctx))
		}
	}
	return func() {}
}

func (m *model) event() {
	switch n := m.random.IntN(10); {
	case n == 0:
		id := sim.GPUName(m.random.IntN(m.Zones), m.random.IntN(m.GPUs))
		m.broken[id] = !m.broken[id]
		m.change(func(s *sim.State) {
			if s.Unhealthy = slices.DeleteFunc(s.Unhealthy, func(other string) bool { return other == id }); m.broken[id] {
				s.Unhealthy = append(s.Unhealthy, id)
			}
		})
	case n == 1:
		m.noGPUs, m.sharedInformer, m.noBatch = m.random.IntN(3) == 0, m.random.IntN(2) == 0, m.random.IntN(3) == 0
		m.write("config.yaml", fmt.Sprintf("excludeList: {'*': [%s]}\ninformerMode: %s\npodExclude: [%s]\n",
			map[bool]string{true: sim.GPU}[m.noGPUs], map[bool]string{true: "Shared", false: "Dedicated"}[m.sharedInformer],
			map[bool]string{true: "{namespacePattern: '*', namePattern: 'batch-*'}"}[m.noBatch]))
	case n < 4 || len(m.pods) == 0:
		m.addPod()
	default:
		m.advance(m.pods[m.random.IntN(len(m.pods))])
	}
}

// addPod chooses a placement among what no pod has, or will have, or had and left in a checkpoint.
func (m *model) addPod() {
	zone := m.random.IntN(m.Zones)
	cpus := slices.DeleteFunc(m.ZoneCPUs(zone), func(cpu int) bool {
		return cpu == 0 || slices.ContainsFunc(m.pods, func(p *modelPod) bool { return slices.Contains(p.Containers[0].CPUs, cpu) })
	})
	m.made++
	pod := sim.Shared(fmt.Sprint([]string{"web-", "batch-"}[m.random.IntN(2)], m.made))
	if len(cpus) >= 3 && m.random.IntN(4) > 0 {
		pod = m.Pinned(pod.Name, cpus[:1+m.random.IntN(2)]...)
		if m.random.IntN(3) == 0 {
			pod.Containers = slices.Insert(pod.Containers, 0, sim.Container{Name: "init", Init: true, CPUs: cpus[:3]})
		}
	}
	gpu := sim.GPUName(zone, m.random.IntN(m.GPUs))
	taken := slices.ContainsFunc(m.pods, func(p *modelPod) bool { return slices.Contains(p.app().GPUs, gpu) })
	if !taken && m.random.IntN(2) == 0 {
		pod.Containers[len(pod.Containers)-1].GPUs = []string{gpu}
	}
	m.pods = append(m.pods, &modelPod{Pod: m.bind(pod)})
}

func (p *modelPod) app() sim.Container { return p.Containers[len(p.Containers)-1] }

// advance ignores the runtime's errors: it may be stopped, or lose the agent in mid-request.
func (m *model) advance(p *modelPod) {
	if p.stage++; p.stage > finished || m.random.IntN(8) == 0 {
		_ = m.Runtime.Remove(m.ctx, p.Pod)
		if m.random.IntN(3) == 0 {
			_ = m.Runtime.Announce(m.ctx, p.Pod) // The start arrives after the stop.
		}
		m.remove(p.Pod)
		m.pods = slices.DeleteFunc(m.pods, func(other *modelPod) bool { return other == p })
		return
	}
	switch p.stage {
	case pulling:
		must(m.t, m.Kubelet.Admit(p.Pod))
	case running:
		_ = m.Runtime.Run(m.ctx, p.Pod)
		must(m.t, m.api.SetPhase(m.ctx, m.name, p.Name, corev1.PodRunning))
	case finished:
		m.change(func(s *sim.State) { s.Pods, s.Finished = sim.Without(s.Pods, p.Pod), append(s.Finished, p.Pod) })
		must(m.t, m.api.SetPhase(m.ctx, m.name, p.Name, corev1.PodSucceeded))
	}
}

type summary struct {
	Policy, Fingerprint string
	CPUs, Memory, GPUs  []int64
}

func summarize(object *v1alpha2.NodeResourceTopology) summary {
	return summary{
		attribute(object, "topologyManagerPolicy"), attribute(object, podfingerprint.Attribute),
		available(object, "cpu"), available(object, "memory"), available(object, sim.GPU),
	}
}

func (m *model) want() summary {
	want := summary{Policy: m.policy, CPUs: []int64{7, 8}, Memory: []int64{sim.AllocatableMemory(0), sim.AllocatableMemory(1)}}
	held, charged := map[string]bool{}, map[string]bool{}
	for _, p := range m.pods {
		if p.stage != pulling && p.stage != running {
			continue
		}
		hidden := m.noBatch && p.Name[0] == 'b'
		for _, gpu := range p.app().GPUs {
			held[gpu], charged[gpu] = true, !hidden
		}
		if !hidden {
			want.CPUs[p.app().Zone] -= int64(len(p.Containers[0].CPUs))
			want.Memory[p.app().Zone] -= p.app().Memory
		}
	}
	for zone := range m.Zones {
		present, free := false, int64(0)
		for n := range m.GPUs {
			gpu := sim.GPUName(zone, n)
			present = present || held[gpu] || !m.broken[gpu]
			if !charged[gpu] && !m.broken[gpu] {
				free++
			}
		}
		if present && !m.noGPUs {
			want.GPUs = append(want.GPUs, free)
		}
	}
	var counted []string
	for _, p := range m.pods {
		qualifies := p.app().Memory > 0 || len(p.app().GPUs) > 0 && want.GPUs != nil
		if qualifies && p.stage != pulling && (p.stage != finished || !m.sharedInformer) {
			counted = append(counted, p.Name)
		}
	}
	want.Fingerprint = m.fingerprintOf(counted...)
	return want
}

// watchRanges checks every version of the object, and reports the first figure that is out of range.
func (m *model) watchRanges() <-chan string {
	found := make(chan string, 1)
	go func() {
		for wake.Sleep(m.ctx, 50*time.Millisecond) {
			watch, err := m.api.NRTs().Watch(m.ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + m.name})
			if err != nil {
				continue
			}
			for event := range watch.ResultChan() {
				var object v1alpha2.NodeResourceTopology
				stored, ok := event.Object.(*unstructured.Unstructured)
				if !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &object) != nil {
					continue // The watch is ending.
				}
				for _, zone := range object.Zones {
					for _, r := range zone.Resources {
						if r.Available.Sign() < 0 || r.Available.Cmp(r.Allocatable) > 0 || r.Allocatable.Cmp(r.Capacity) > 0 {
							found <- fmt.Sprintf("%s was published with %+v", zone.Name, r)
							return
						}
					}
				}
			}
		}
	}()
	return found
}
