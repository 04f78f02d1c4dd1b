package scheduling

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// batchEvery is how often a kubelet looks for new pods. Those that it finds together it admits in any order.
const batchEvery = 40 * time.Millisecond

// Node is a simulated node of a [Cluster].
type Node struct {
	*sim.Node
	Name string

	cluster     *Cluster
	allocatable corev1.ResourceList
	agent       *exec.Cmd
}

// StartAgent starts the node's agent. It does not wait for it.
func (n *Node) StartAgent() (err error) {
	args := append([]string{"agent", "--listen=", "--kubeconfig=" + n.cluster.Kubeconfig}, n.Flags()...)
	n.agent, err = n.cluster.spawn(n.Name, process.Command(n.cluster.Binary, n.Name, args...))
	return err
}

// KillAgent ends the agent at once.
func (n *Node) KillAgent() { kill(n.agent) }

// Published returns an error until the node's room accounts for exactly the kubelet's pods that hold something.
func (n *Node) Published(ctx context.Context) error {
	object, err := n.cluster.NRT(ctx, n.Name)
	if err != nil {
		return err
	}
	room, err := nrt.ReadRoom(object)
	if err != nil {
		return err
	}
	holders := slices.DeleteFunc(n.Kubelet.State().Pods, func(pod sim.Pod) bool {
		return !slices.ContainsFunc(pod.Containers, func(c sim.Container) bool { return len(c.CPUs)+len(c.GPUs) > 0 })
	})
	if room.Pods() != len(holders) || slices.ContainsFunc(holders, func(pod sim.Pod) bool { return !room.Accounts(pod.UID) }) {
		return fmt.Errorf("the room of %s has %d pods, and not the kubelet's %d", n.Name, room.Pods(), len(holders))
	}
	return nil
}

// Takes says whether the pod is within the node's totals, and the kubelet would admit it now.
func (n *Node) Takes(pod *corev1.Pod) bool {
	left := n.allocatable.DeepCopy()
	for _, other := range append(n.boundPods(), pod) {
		for name, amount := range resource.PodRequests(other, resource.PodResourcesOptions{}) {
			rest := left[name]
			if rest.Sub(amount); rest.Sign() < 0 {
				return false
			}
			left[name] = rest
		}
	}
	_, reason := Admit(n.Shape, n.Kubelet.State(), pod)
	return reason == ""
}

func (n *Node) boundPods() []*corev1.Pod {
	var bound []*corev1.Pod
	pods, _ := n.cluster.pods.All() // While the API server is away, a kubelet goes by what it last saw.
	for _, pod := range pods {
		if pod.Spec.NodeName == n.Name && !kube.Finished(pod) {
			bound = append(bound, pod)
		}
	}
	return bound
}

func (n *Node) runKubelet(ctx context.Context) {
	// verdicts has the reason for each pod that was rejected, and "" for each that was admitted.
	verdicts := map[types.UID]string{}
	for wake.Sleep(ctx, batchEvery) {
		pods := n.boundPods()
		for _, running := range n.Kubelet.State().Pods {
			if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return string(pod.UID) == running.UID && pod.DeletionTimestamp == nil }) {
				mustChange(n.Kubelet.Release(running))
			}
		}
		rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		for _, pod := range pods {
			if _, seen := verdicts[pod.UID]; !seen && pod.DeletionTimestamp == nil {
				placed, reason := Admit(n.Shape, n.Kubelet.State(), pod)
				if verdicts[pod.UID] = reason; reason == "" {
					mustChange(n.Kubelet.Admit(placed))
				}
			}
			n.report(ctx, pod, verdicts[pod.UID])
		}
	}
}

// report leaves a request that fails to the next batch.
func (n *Node) report(ctx context.Context, pod *corev1.Pod, reason string) {
	client := n.cluster.Core.Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		_ = client.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	} else if pod.Status.StartTime == nil {
		pod = pod.DeepCopy()
		if pod.Status.Phase, pod.Status.Reason, pod.Status.StartTime = corev1.PodRunning, reason, new(metav1.Now()); reason != "" {
			pod.Status.Phase = corev1.PodFailed
		}
		_, _ = client.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
}

func mustChange(err error) {
	if err != nil {
		panic(fmt.Errorf("a simulated kubelet cannot write its checkpoints: %w", err))
	}
}
