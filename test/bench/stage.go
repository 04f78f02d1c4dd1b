//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/sim"
)

const basePods = 250

// stage is a simulated node that the API server knows, and the exporter that runs on it.
type stage struct {
	exporter exporter
	api      *apiserver.Server
	name     string
	node     *sim.Node
	cgroups  *cgroups
	watch    *watch
	// listen is the agent's address for metrics.
	listen string

	// pods are those in the API server, of which the first base stay for the whole run.
	pods []sim.Pod
	base int
	// free holds the CPUs that no pod has, taking each zone in turn.
	free   []int
	serial int

	running *running
}

// newStage makes a node that has scale times 512 CPUs and 250 pods.
func newStage(ctx context.Context, api *apiserver.Server, e exporter, scale int) (s *stage, err error) {
	s = &stage{exporter: e, api: api, name: fmt.Sprintf("%.3s-%02d", e.name, scale), base: basePods * scale}
	if s.node, err = sim.Start(sim.Shape{Zones: 8, CPUs: 64 * scale}); err != nil {
		return nil, err
	}
	if err := s.populate(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stage) populate(ctx context.Context) (err error) {
	for n := 1; n < s.node.Zones*s.node.CPUs; n++ { // CPU 0 is reserved.
		s.free = append(s.free, n%s.node.Zones*s.node.CPUs+n/s.node.Zones)
	}
	// Where nfd-topology-updater looks for the zones' memory.
	err = os.MkdirAll(s.node.Path("sys/bus/node/devices"), 0o755)
	for zone := range s.node.Zones {
		name := fmt.Sprint("node", zone)
		err = errors.Join(err, os.Symlink("../../../devices/system/node/"+name, s.node.Path("sys/bus/node/devices", name)))
	}
	if err != nil {
		return err
	}
	if s.listen, err = apiserver.FreeAddress(); err != nil {
		return err
	}
	if s.exporter.isAgent {
		if s.cgroups, err = newCgroups(s.node); err != nil {
			return err
		}
	}
	if _, err := s.api.AddNode(ctx, s.name); err != nil {
		return err
	}
	if s.watch, err = newWatch(ctx, s.api, s.name); err != nil {
		return err
	}
	pods, err := s.schedule(ctx, s.base, 0)
	if err != nil {
		return err
	}
	if err := s.node.Kubelet.Admit(pods...); err != nil {
		return err
	}
	return cmp.Or(s.run(ctx, pods...), s.report(ctx, pods...), s.cgroups.charge(ctx, pods))
}

func (s *stage) close() {
	s.running.stop()
	if s.watch != nil {
		s.watch.close()
	}
	s.cgroups.close()
	s.node.Close()
}

// reset stops the exporter, and removes the pods that a row added.
func (s *stage) reset(ctx context.Context) error {
	s.running.stop()
	return s.remove(ctx, slices.Clone(s.pods[s.base:])...)
}

func inParallel(pods []sim.Pod, do func(i int, pod sim.Pod) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i, pod := range pods {
		group.Go(func() error { return do(i, pod) })
	}
	return group.Wait()
}

// schedule binds new pods to the node. Each has one CPU of its own and pinned memory.
func (s *stage) schedule(ctx context.Context, n, sidecars int) ([]sim.Pod, error) {
	pods := make([]sim.Pod, n)
	for i := range pods {
		s.serial++
		pod := s.node.Pinned(fmt.Sprintf("%s-%d", s.name, s.serial), s.free[0])
		s.free = s.free[1:]
		pod.Labels = map[string]string{"app.kubernetes.io/name": "worker", "app.kubernetes.io/instance": pod.Name}
		pod.Containers[0].Memory = 128 * sim.Mi
		for i := range sidecars {
			pod.Containers = append(pod.Containers, sim.Container{Name: fmt.Sprint("sidecar-", i), Memory: 16 * sim.Mi, Zone: pod.Containers[0].Zone})
		}
		pods[i] = pod
	}
	err := inParallel(pods, func(i int, pod sim.Pod) error {
		created, err := s.api.Core.Pods(pod.Namespace).Create(ctx, pod.Object(s.name), metav1.CreateOptions{})
		if err == nil {
			pods[i].UID = string(created.UID)
		}
		return err
	})
	s.pods = append(s.pods, pods...)
	return pods, err
}

// admit has the kubelet take a pod, and returns the moment at which that could first be seen.
func (s *stage) admit(pod sim.Pod) (time.Time, error) {
	visible, err := s.node.Kubelet.Change(func(state *sim.State) { state.Pods = append(state.Pods, pod) })
	if err == nil && s.exporter.trigger != nil {
		err = s.exporter.trigger(s)
	}
	return visible, err
}

// run has the runtime start the pods' containers.
func (s *stage) run(ctx context.Context, pods ...sim.Pod) error {
	for _, pod := range pods {
		if err := cmp.Or(s.cgroups.add(pod), s.node.Runtime.Run(ctx, pod)); err != nil {
			return err
		}
	}
	return nil
}

// report tells the API server that pods are running.
func (s *stage) report(ctx context.Context, pods ...sim.Pod) error {
	return inParallel(pods, func(_ int, pod sim.Pod) error { return s.api.SetPhase(ctx, pod.Namespace, pod.Name, corev1.PodRunning) })
}

// remove takes pods from the runtime, the kubelet and the API server.
func (s *stage) remove(ctx context.Context, pods ...sim.Pod) error {
	var errs []error
	for _, pod := range pods {
		errs = append(errs, s.node.Runtime.Remove(ctx, pod), s.cgroups.remove(pod))
		s.pods, s.free = sim.Without(s.pods, pod), append(s.free, pod.Containers[0].CPUs...)
	}
	_, err := s.node.Kubelet.Change(func(state *sim.State) {
		for _, pod := range pods {
			state.Pods = sim.Without(state.Pods, pod)
		}
	})
	return errors.Join(append(errs, err, inParallel(pods, func(_ int, pod sim.Pod) error { return s.api.DeletePod(ctx, pod.Namespace, pod.Name) }))...)
}

// freeCPUs returns what each zone has free once every scheduled pod is admitted.
func (s *stage) freeCPUs() []int64 {
	free := make([]int64, s.node.Zones)
	for _, cpu := range s.free {
		free[cpu/s.node.CPUs]++
	}
	return free
}

// awaitRight returns the first version of the object, after a moment, that has each zone's free CPUs right.
func (s *stage) awaitRight(ctx context.Context, after time.Time) (version, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func(ended <-chan struct{}) {
		select {
		case <-ended:
			cancel()
		case <-ctx.Done():
		}
	}(s.running.ended)
	v, err := s.watch.await(ctx, after, s.freeCPUs())
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", s.exporter.name, err, s.running.lastWords())
	}
	return v, err
}
