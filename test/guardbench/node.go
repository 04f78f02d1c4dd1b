package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/replica"
	"github.com/topokeeper/topokeeper/test/scheduling"
	"github.com/topokeeper/topokeeper/test/sim"
)

// burst is how many pinned pods go to the one node. All of them fit.
const burst = 60

// measureNode finds how quickly one node takes pinned pods, each of which waits until the one before it is in the room.
func measureNode(ctx context.Context) (err error) {
	cluster, err := scheduling.Start(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	node, err := cluster.AddNode("only", sim.Shape{Zones: 2, CPUs: 64}, func(*sim.State) {})
	if err != nil {
		return err
	}
	guard, err := replica.New(cluster.Binary, cluster.Kubeconfig, cluster.Dir)
	if err != nil {
		return err
	}
	if err := errors.Join(node.StartAgent(), guard.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, guard.End(syscall.SIGTERM)) }()
	if err := scheduling.Await(ctx, time.Minute, func() error { return errors.Join(guard.Ready(ctx), node.Published(ctx)) }); err != nil {
		return err
	}
	if err := cluster.Register(ctx, guard); err != nil {
		return err
	}

	pods := cluster.Core.Pods(metav1.NamespaceDefault)
	create := func(scheduler string, i int) (*corev1.Pod, error) {
		pod := ledgertest.Pod(fmt.Sprintf("default/%s-%d", scheduler, i), "main cpu=2 memory=1Gi")
		pod.UID, pod.Spec.SchedulerName, pod.Spec.Containers[0].Image = "", scheduler, "localhost/app:1"
		return pods.Create(ctx, pod, metav1.CreateOptions{})
	}
	awaitRunning := func(count int) error {
		return scheduling.Await(ctx, 5*time.Minute, func() error {
			list, err := pods.List(ctx, metav1.ListOptions{})
			if err == nil && (len(list.Items) != count || slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })) {
				err = fmt.Errorf("want %d running pods, and no others", count)
			}
			return errors.Join(err, node.Published(ctx))
		})
	}

	start := time.Now()
	for i := range burst {
		pod, err := create("none", i)
		if err != nil {
			return err
		}
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Name: node.Name}}
		if err := pods.Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	row("Pinned pods bound to one node, one after the other", "", "%.1f a second", burst/time.Since(start).Seconds())

	if err := errors.Join(pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}), awaitRunning(0)); err != nil {
		return err
	}
	start = time.Now()
	for i := range burst {
		if _, err := create(corev1.DefaultSchedulerName, i); err != nil {
			return err
		}
	}
	if err := awaitRunning(burst); err != nil {
		return err
	}
	row(fmt.Sprintf("%d at once through the scheduler, until all run", burst), "", "%.1f s, with %v refusals as busy", time.Since(start).Seconds(), guard.Sum(ctx, `refusals_total{cause="busy"`))
	return nil
}
