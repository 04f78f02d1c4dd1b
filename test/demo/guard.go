package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/replica"
	"github.com/topokeeper/topokeeper/test/scheduling"
	"github.com/topokeeper/topokeeper/test/sim"
	"github.com/topokeeper/topokeeper/test/standin"
)

// showGuard sends a pod to a node whose kubelet would reject it, and follows it to one that admits it.
func showGuard(ctx context.Context, out io.Writer, binary, dir string) error {
	server, err := standin.Start(dir, true)
	if err != nil {
		return err
	}
	defer server.Close()
	shape := sim.TwoSockets
	kubelets := map[string]sim.State{}
	for _, node := range []struct {
		name string
		pods []sim.Pod
	}{
		{"worker-1", []sim.Pod{shape.Pinned("web", 2, 3, 4, 5), shape.Pinned("db", 8, 9, 10, 11)}},
		{"worker-2", []sim.Pod{shape.Pinned("batch", 1, 2, 3, 4, 5, 6, 7), shape.Pinned("cache", 8, 9)}},
	} {
		var object *v1alpha2.NodeResourceTopology
		if kubelets[node.name], object, err = addNode(server, binary, node.name, node.pods); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s has %s CPUs free in one NUMA zone and %s in the other.\n", node.name, &object.Zones[0].Resources[0].Available, &object.Zones[1].Resources[0].Available)
	}

	guard, err := replica.New(binary, server.Kubeconfig, dir)
	if err != nil {
		return err
	}
	guard.Env = append(guard.Env, "KUBERNETES_NAMESPACE=") // One replica needs no Lease.
	if err := guard.Start(); err != nil {
		return err
	}
	err = savePod(ctx, out, server, guard, kubelets)
	if err = errors.Join(err, guard.End(syscall.SIGTERM)); err != nil {
		return fmt.Errorf("%w\nthe guard's log:\n%s", err, guard.Log())
	}
	return nil
}

// addNode gives the server a node, its running pods, and the object that the real agent makes of it.
func addNode(server *standin.Server, binary, name string, pods []sim.Pod) (sim.State, *v1alpha2.NodeResourceTopology, error) {
	node, err := sim.Start(sim.TwoSockets)
	if err != nil {
		return sim.State{}, nil, err
	}
	defer node.Close()
	if err := node.Kubelet.Admit(pods...); err != nil {
		return sim.State{}, nil, err
	}
	agent := process.Command(binary, name, append([]string{"agent", "--oneshot", "--no-publish", "--output=json"}, node.Flags()...)...)
	var log strings.Builder
	agent.Stderr = &log
	printed, err := agent.Output()
	object := &v1alpha2.NodeResourceTopology{}
	if err = errors.Join(err, json.Unmarshal(printed, object)); err != nil {
		return sim.State{}, nil, fmt.Errorf("%w\nthe agent's log:\n%s", err, log.String())
	}
	server.Put(object)
	server.Put(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Allocatable: ledgertest.Resources("cpu=15", "memory=120Gi", "pods=110")},
	})
	for _, pod := range pods {
		running := pod.Object(name)
		running.UID, running.Status.StartTime = types.UID(pod.UID), new(metav1.Now())
		server.Put(running)
	}
	return node.Kubelet.State(), object, nil
}

func savePod(ctx context.Context, out io.Writer, server *standin.Server, guard *replica.Replica, kubelets map[string]sim.State) error {
	pod := sim.TwoSockets.Pinned("radio", 1, 2, 3, 4, 5, 6).Object("")
	pod.UID, pod.Status.QOSClass = "radio", corev1.PodQOSGuaranteed
	server.Put(pod)
	if err := poll(ctx, func() bool { return guard.Ready(ctx) == nil }); err != nil {
		return err
	}
	fmt.Fprintln(out, "Pod radio needs 6 in one zone. The scheduler sees only totals, and chooses worker-1.")
	_, reason := scheduling.Admit(sim.TwoSockets, kubelets["worker-1"], pod)
	refusal, err := guard.Bind(ctx, pod, "worker-1")
	if reason == "" || refusal == "" {
		return errors.Join(errors.New("worker-1 should reject the pod, and the guard should refuse it"), err)
	}
	fmt.Fprintf(out, "\nWithout the guard: Failed, %s.\n\nWith it, the binding is refused:\n", reason)
	fmt.Fprintf(out, "  %s\n", strings.ReplaceAll(refusal, ". ", ".\n  "))

	var nominated string
	if err := poll(ctx, func() bool {
		nominated = server.Pod(pod.Namespace, pod.Name).Status.NominatedNodeName
		return nominated != ""
	}); err != nil {
		return fmt.Errorf("waiting for a nomination: %w", err)
	}
	refusal, err = guard.Bind(ctx, pod, nominated)
	placed, reason := scheduling.Admit(sim.TwoSockets, kubelets[nominated], pod)
	if refusal+reason != "" || err != nil {
		return errors.Join(fmt.Errorf("on the nominated node %s: %s%s", nominated, refusal, reason), err)
	}
	_, err = fmt.Fprintf(out, "The guard nominates %s, where the pod runs on CPUs %s.\n", nominated, cpuset.New(placed.Containers[0].CPUs...))
	return err
}
