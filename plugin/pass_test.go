//go:build linux

package plugin

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/kubelet"
	"github.com/topokeeper/topokeeper/test/sim"
)

// BenchmarkChangeToObject splits what lies between a kubelet's change and the write, on a node with 250 pinned pods.
func BenchmarkChangeToObject(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	node, err := sim.Start(sim.Shape{Zones: 8, CPUs: 64})
	check(err)
	defer node.Close()
	var all []sim.Pod
	objects := map[string]*corev1.Pod{}
	for i := 1; i <= 250; i++ {
		pod := node.Pinned(fmt.Sprint("worker-", i), 2*i)
		object := pod.Object("n")
		object.UID, object.Status = types.UID(pod.UID), corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: corev1.PodQOSGuaranteed}
		all, objects["default/"+pod.Name] = append(all, pod), object
	}
	machine, err := hardware.Discover(node.Path("sys"))
	check(err)
	reader, err := kubelet.NewReader(b.Context(), kubelet.Options{Socket: node.Kubelet.Socket, Config: kubelet.ConfigSource{Dir: node.Kubelet.Dir}}, func() {})
	check(err)
	check(node.Kubelet.Admit(all...))
	check(reader.Read(b.Context(), objects).Err)

	var accountant nrt.Accountant
	spent, rounds := map[string]time.Duration{}, 0
	timed := func(step string, do func()) {
		start := time.Now()
		do()
		spent[step] += time.Since(start)
	}
	for ; b.Loop(); rounds++ {
		_, err := node.Kubelet.Change(func(s *sim.State) { s.Pods = all[rounds%2:] })
		check(err)
		var read kubelet.Result
		var ledger *nrt.Ledger
		var object any
		timed("read", func() { read = reader.Read(b.Context(), objects) })
		check(read.Err)
		read.Reading.Machine, read.Reading.Pods = machine, objects
		timed("account", func() { ledger = accountant.Account(&read.Reading) })
		timed("build", func() { object, _ = nrt.Build(&read.Reading, ledger, nrt.Terms{}) })
		timed("encode", func() { _, err = json.Marshal(object) })
		check(err)
	}
	for step, total := range spent {
		b.ReportMetric(float64(total.Microseconds())/float64(rounds), step+"-µs")
	}
	b.ReportMetric(0, "ns/op") // That is mostly the simulated kubelet's work.
}
