package sim

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	nri "github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	nrilog "github.com/containerd/nri/pkg/log"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Secret is in the environment and the arguments of every container. It must never reach a log.
const Secret = "s3cr3t-of-the-container"

func init() { nrilog.Set(quiet{}) }

type quiet struct{}

func (quiet) Debugf(context.Context, string, ...any) {}
func (quiet) Infof(context.Context, string, ...any)  {}
func (quiet) Warnf(context.Context, string, ...any)  {}
func (quiet) Errorf(context.Context, string, ...any) {}

// Runtime is a container runtime that runs nothing. Its containers outlast Stop and Start.
type Runtime struct {
	NRISocket, CRISocket string
	// Deliveries, if set, says how many times to send each NRI event other than a creation: 0 loses it, and 2 repeats it.
	Deliveries func() int

	node   *Node
	nri    atomic.Pointer[nri.Adaptation]
	server *grpc.Server

	mu         sync.Mutex
	sandboxes  map[string]*api.PodSandbox
	containers map[string]*api.Container
	syncs      []time.Duration
}

func newRuntime(n *Node) *Runtime {
	return &Runtime{
		NRISocket: n.Path("nri/nri.sock"), CRISocket: n.Path("cri/cri.sock"), node: n,
		sandboxes: map[string]*api.PodSandbox{}, containers: map[string]*api.Container{},
	}
}

// Start serves NRI and CRI.
func (r *Runtime) Start() error {
	refuse := func(context.Context, []*api.ContainerUpdate) ([]*api.ContainerUpdate, error) {
		return nil, errors.New("a plugin that only observes must not update containers")
	}
	var started atomic.Bool
	synchronize := func(ctx context.Context, plugin nri.SyncCB) error {
		start := time.Now()
		pods, containers := r.everything()
		_, err := plugin(ctx, pods, containers)
		if err == nil && started.Load() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.syncs = append(r.syncs, time.Since(start))
		}
		return err
	}
	adaptation, err := nri.New("sim", "1.0.0", synchronize, refuse,
		nri.WithSocketPath(r.NRISocket), nri.WithPluginPath(r.node.Path("nri/plugins")), nri.WithPluginConfigPath(r.node.Path("nri/conf.d")))
	if err != nil {
		return err
	}
	if err := adaptation.Start(); err != nil {
		return err
	}
	started.Store(true)
	r.nri.Store(adaptation)

	listener, err := listenUnix(r.CRISocket)
	if err != nil {
		return err
	}
	r.server = grpc.NewServer()
	cri.RegisterRuntimeServiceServer(r.server, criServer{Runtime: r})
	go r.server.Serve(listener) //nolint:errcheck // It ends when the server is stopped.
	return nil
}

// Stop closes the servers and their connections.
func (r *Runtime) Stop() {
	if r.server != nil {
		r.server.Stop()
	}
	if adaptation := r.nri.Load(); adaptation != nil {
		adaptation.Stop()
	}
	// The library leaves its connections to the end of the process, which is when a real runtime drops them.
	files, _ := os.ReadDir("/proc/self/fd")
	for _, file := range files {
		fd, _ := strconv.Atoi(file.Name())
		name, _ := syscall.Getsockname(fd)
		if address, ok := name.(*syscall.SockaddrUnix); ok && address.Name == r.NRISocket {
			_ = syscall.Shutdown(fd, syscall.SHUT_RDWR) // It may have closed meanwhile.
		}
	}
}

// Syncs returns how long each plugin that connected took to synchronize. A plugin gets all events after it is counted here.
func (r *Runtime) Syncs() []time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.syncs[:len(r.syncs):len(r.syncs)]
}

func (r *Runtime) everything() (pods []*api.PodSandbox, containers []*api.Container) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, pod := range r.sandboxes {
		pods = append(pods, pod)
	}
	for _, container := range r.containers {
		containers = append(containers, container)
	}
	return pods, containers
}

// Request returns the NRI request that creates a container of a pod.
func (r *Runtime) Request(pod Pod, c Container) *api.CreateContainerRequest {
	cpu := &api.LinuxCPU{Cpus: list(c.CPUs), Shares: api.UInt64(1024 * len(c.CPUs))}
	if len(c.CPUs) == 0 {
		cpu = &api.LinuxCPU{Cpus: list(r.node.sharedPool(r.node.Kubelet.State().Pods)), Shares: api.UInt64(2)}
	}
	if c.Memory > 0 {
		cpu.Mems = strconv.Itoa(c.Zone)
	}
	id := pod.containerID(c)
	return &api.CreateContainerRequest{
		Pod: &api.PodSandbox{
			Id: pod.UID, Uid: pod.UID, Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations,
			Linux: &api.LinuxPodSandbox{CgroupParent: pod.cgroup()},
		},
		Container: &api.Container{
			Id: id, PodSandboxId: pod.UID, Name: c.Name, State: api.ContainerState_CONTAINER_RUNNING, CreatedAt: time.Now().UnixNano(),
			Annotations: map[string]string{"io.kubernetes.cri.image-name": image},
			Env:         []string{"TOKEN=" + Secret}, Args: []string{"app", "--token=" + Secret},
			Linux: &api.LinuxContainer{CgroupsPath: pod.cgroup() + "/" + id, Resources: &api.LinuxResources{Cpu: cpu}},
		},
	}
}

// Create only asks the plugins whether a container may be created.
func (r *Runtime) Create(ctx context.Context, request *api.CreateContainerRequest) error {
	adaptation := r.nri.Load()
	defer adaptation.BlockPluginSync().Unblock()
	_, err := adaptation.CreateContainer(ctx, request)
	return err
}

// notify applies a change and reports it, with no plugin synchronizing in between.
func (r *Runtime) notify(change func(), send func(*nri.Adaptation) error) error {
	adaptation := r.nri.Load()
	defer adaptation.BlockPluginSync().Unblock()
	r.mu.Lock()
	change()
	r.mu.Unlock()
	times := 1
	if r.Deliveries != nil {
		times = r.Deliveries()
	}
	var errs []error
	for range times {
		errs = append(errs, send(adaptation))
	}
	return errors.Join(errs...)
}

// Run creates and starts a pod's containers in turn. Its init containers exit at once. A denial ends it, and is returned.
func (r *Runtime) Run(ctx context.Context, pod Pod) error {
	for i, c := range pod.Containers {
		request := r.Request(pod, c)
		if i == 0 {
			err := r.notify(func() { r.sandboxes[pod.UID] = request.Pod }, func(a *nri.Adaptation) error {
				return a.RunPodSandbox(ctx, &api.RunPodSandboxRequest{Pod: request.Pod})
			})
			if err != nil {
				return err
			}
		}
		if err := r.Create(ctx, request); err != nil {
			return err
		}
		err := r.notify(func() { r.containers[request.Container.Id] = request.Container }, func(a *nri.Adaptation) error {
			return a.StartContainer(ctx, &api.StartContainerRequest{Pod: request.Pod, Container: request.Container})
		})
		if err == nil && c.Init {
			err = r.remove(ctx, request)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Announce sends the start of a pod's containers without running them, as an event that comes too late would.
func (r *Runtime) Announce(ctx context.Context, pod Pod) error {
	var errs []error
	for _, c := range pod.Containers {
		request := r.Request(pod, c)
		errs = append(errs, r.notify(func() {}, func(a *nri.Adaptation) error {
			return a.StartContainer(ctx, &api.StartContainerRequest{Pod: request.Pod, Container: request.Container})
		}))
	}
	return errors.Join(errs...)
}

// Update gives a running container other CPUs.
func (r *Runtime) Update(ctx context.Context, pod Pod, c Container) error {
	request := r.Request(pod, c)
	return r.notify(func() { r.containers[request.Container.Id] = request.Container }, func(a *nri.Adaptation) error {
		return a.PostUpdateContainer(ctx, &api.PostUpdateContainerRequest{Pod: request.Pod, Container: request.Container})
	})
}

func (r *Runtime) remove(ctx context.Context, request *api.CreateContainerRequest) error {
	return r.notify(func() { delete(r.containers, request.Container.Id) }, func(a *nri.Adaptation) error {
		_, err := a.StopContainer(ctx, &api.StopContainerRequest{Pod: request.Pod, Container: request.Container})
		return errors.Join(err, a.RemoveContainer(ctx, &api.RemoveContainerRequest{Pod: request.Pod, Container: request.Container}))
	})
}

// Remove stops and removes a pod's containers and its sandbox.
func (r *Runtime) Remove(ctx context.Context, pod Pod) error {
	var errs []error
	for _, c := range pod.Containers {
		errs = append(errs, r.remove(ctx, r.Request(pod, c)))
	}
	sandbox := r.Request(pod, Container{CPUs: []int{0}}).Pod
	return errors.Join(append(errs, r.notify(func() { delete(r.sandboxes, pod.UID) }, func(a *nri.Adaptation) error {
		return a.StopPodSandbox(ctx, &api.StopPodSandboxRequest{Pod: sandbox})
	}))...)
}
