package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/replica"
	"github.com/topokeeper/topokeeper/test/scheduling"
	"github.com/topokeeper/topokeeper/test/standin"
)

const (
	namespaceCount = 200
	// Each node has two zones of 64 CPUs and 4 GPUs. Its pinned pods leave between 14 and 24 CPUs free in each.
	pinnedPerZone, sharedPerNode = 5, 20
	// Bindings come at twice the rate that the scheduler's client allows itself, and every tenth is refused.
	bindings, bindingEvery = 2000, 10 * time.Millisecond
	searches               = 9
	// emptyNode is the only one where a pod of more than 24 CPUs fits.
	emptyNode = "spare"
)

// fleet is the large cluster.
type fleet struct {
	server    *standin.Server
	guard     *replica.Replica
	ledgers   []ledgertest.Node
	templates map[string]*corev1.Pod
	pods      int
}

func measureCluster(ctx context.Context, binary, dir string) error {
	server, err := standin.Start(dir, !*pagedLists)
	if err != nil {
		return err
	}
	defer server.Close()
	f := &fleet{server: server, templates: map[string]*corev1.Pod{}}
	f.fill()
	if f.guard, err = replica.New(binary, server.Kubeconfig, dir); err != nil {
		return err
	}
	f.guard.Env = append(f.guard.Env, "KUBERNETES_NAMESPACE=", "GOMEMLIMIT=512MiB") // No Lease, and the chart's limit.
	start := time.Now()
	if err := f.guard.Start(); err != nil {
		return err
	}
	err = scheduling.Await(ctx, 10*time.Minute, func() error { return f.guard.Ready(ctx) })
	if err == nil {
		row(fmt.Sprintf("Ready, with %d nodes and %d pods of %.1f kB", *nodeCount, f.pods, float64(f.pod(8, "node").Size())/1000), "30 s", "%.1f s", time.Since(start).Seconds())
		err = errors.Join(f.measureSearches(ctx), f.measureBindings(ctx), f.measureMemory())
	}
	if err = errors.Join(err, f.guard.End(syscall.SIGTERM)); err != nil {
		return fmt.Errorf("%w\nthe guard's log:\n%s", err, f.guard.Log())
	}
	return nil
}

func (f *fleet) fill() {
	random := rand.New(rand.NewPCG(1, 0))
	for i := range namespaceCount {
		name := fmt.Sprint("team-", i)
		f.server.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}})
	}
	for i := range *nodeCount {
		node := ledgertest.New(fmt.Sprintf("node-%04d", i), 2, 32, 4)
		for zone := range 2 {
			for n := range pinnedPerZone {
				cpus := 8
				if n >= 1 {
					cpus += 2 * random.IntN(2)
				}
				f.start(node, f.pod(cpus, node.Node), zone)
			}
		}
		for range sharedPerNode {
			f.server.Put(f.pod(0, node.Node))
		}
		f.add(node)
	}
	f.add(ledgertest.New(emptyNode, 2, 32, 4))
}

// pod returns a new pod with so many exclusive CPUs, or a Burstable one for none.
func (f *fleet) pod(cpus int, node string) *corev1.Pod {
	container := "main cpu=10m"
	if cpus > 0 {
		container = fmt.Sprintf("main cpu=%d memory=1Gi", cpus)
	}
	if f.templates[container] == nil {
		f.templates[container] = podTemplate(container)
	}
	f.pods++
	return podFrom(f.templates[container], f.pods, node)
}

// start has a bound pod run in a zone.
func (f *fleet) start(node ledgertest.Node, pod *corev1.Pod, zone int) {
	key := pod.Namespace + "/" + pod.Name
	node.Hold(key, int(pod.Spec.Containers[0].Resources.Limits.Cpu().Value()), ledgertest.Gi, 0, zone)
	for i := range node.Pods {
		if node.Pods[i].Key() == key {
			node.Pods[i].UID = string(pod.UID)
		}
	}
	f.server.Put(pod)
}

func (f *fleet) add(node ledgertest.Node) {
	f.ledgers = append(f.ledgers, node)
	f.server.Put(nodeObject(node.Node))
	f.publish(node)
}

func (f *fleet) publish(node ledgertest.Node) {
	object, _ := nrt.Build(&nrt.Reading{}, node.Ledger, nrt.Terms{NodeUID: types.UID(node.Node)})
	f.server.Put(object)
}

// measureSearches has the guard look through every other node before it finds the one that fits.
// The pods are within every node's totals, and no two have the same shape.
func (f *fleet) measureSearches(ctx context.Context) error {
	var times []time.Duration
	for i := range searches {
		pod := podFrom(podTemplate(fmt.Sprintf("main cpu=26 memory=%dMi", 1024+i)), f.pods+1, "")
		f.pods++
		f.server.Put(pod)
		before := f.guard.Sum(ctx, "search_duration_seconds_sum")
		if refusal, err := f.guard.Bind(ctx, pod, f.ledgers[0].Node); !strings.Contains(refusal, "guard-fit") {
			return errors.Join(fmt.Errorf("a pod that does not fit got the answer %q", refusal), err)
		}
		err := scheduling.Await(ctx, time.Minute, func() error {
			if node := f.server.Pod(pod.Namespace, pod.Name).Status.NominatedNodeName; node != emptyNode {
				return fmt.Errorf("the pod is nominated to %q, and not to %s", node, emptyNode)
			}
			return nil
		})
		if err != nil {
			return err
		}
		times = append(times, time.Duration((f.guard.Sum(ctx, "search_duration_seconds_sum")-before)*float64(time.Second)))
		// A pod that is being deleted gives its place up.
		pod = f.server.Pod(pod.Namespace, pod.Name)
		pod.DeletionTimestamp = new(metav1.Now())
		f.server.Put(pod)
	}
	row(fmt.Sprintf("Choosing a nomination when only the last node fits: median; slowest of %d", searches), "100 ms", "%.0f; %.0f ms", percentile(times, 50), percentile(times, 100))
	return nil
}

// measureBindings times each call from the client's side, while the watches carry the pods and rooms that result, and the guard steers.
func (f *fleet) measureBindings(ctx context.Context) error {
	tooWide := func(i int) bool { return i%10 == 9 }
	pods := make([]*corev1.Pod, min(bindings, *nodeCount))
	for i := range pods {
		if pods[i] = f.pod(4, ""); tooWide(i) {
			pods[i] = f.pod(26, "")
		}
		f.server.Put(pods[i])
	}
	// This process holds the whole cluster, and its own collections would be timed as the guard's.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	time.Sleep(time.Second) // The scheduler too learns of a pod from a watch.
	pace := time.NewTicker(bindingEvery / 2)
	defer pace.Stop()
	// The floor is a binding in kube-system, which takes the same way and is allowed unread.
	unguarded := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "floor"}}
	var times, floor []time.Duration
	for i, pod := range pods {
		<-pace.C
		before := time.Now()
		if _, err := f.guard.Bind(ctx, unguarded, emptyNode); err != nil {
			return err
		}
		floor = append(floor, time.Since(before))
		<-pace.C
		node, start := f.ledgers[i], time.Now()
		refusal, err := f.guard.Bind(ctx, pod, node.Node)
		times = append(times, time.Since(start))
		if err != nil || tooWide(i) != (refusal != "") {
			return errors.Join(fmt.Errorf("binding %d got the answer %q", i, refusal), err)
		}
		if !tooWide(i) {
			bound := *pod
			bound.Spec.NodeName = node.Node
			f.start(node, &bound, 0)
			f.publish(node)
		}
	}
	if unchecked := f.guard.Sum(ctx, "unknown_total"); unchecked > 0 {
		return fmt.Errorf("%v bindings went unchecked", unchecked)
	}
	row(fmt.Sprintf("Judging a binding over HTTPS: median; 99th percentile of %d", len(times)), "5 ms", "%.2f; %.2f ms", percentile(times, 50), percentile(times, 99))
	row("The same for a binding that is allowed unread", "", "%.2f; %.2f ms", percentile(floor, 50), percentile(floor, 99))
	return nil
}

func (f *fleet) measureMemory() error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.guard.Process.Pid))
	if err != nil {
		return err
	}
	var kibibytes int
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return fmt.Errorf("reading the guard's peak memory: %w", err)
	}
	row("Peak resident memory", "512 MiB", "%d MiB", kibibytes>>10)
	return nil
}
