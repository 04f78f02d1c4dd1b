package containers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"github.com/containerd/ttrpc"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/internal/wake"
)

const (
	pluginIndex, pluginName = "99", "topokeeper"
	// configureTimeout bounds the stub's wait for the runtime's greeting, which has no limit of its own.
	configureTimeout = 10 * time.Second
)

// NRI is the agent's side of the runtime's plugin interface.
type NRI struct {
	Socket string
	Store  *Store
	// Admit judges a container that is about to be created. An error fails the creation.
	Admit func(context.Context, *Container) error
	// Hint is called when the kubelet's allocations may have changed. It must not block.
	Hint func()
	// State is called with the runtime's name and version once the containers are known, and with an error when the connection is lost.
	State func(runtime string, err error)
	// Panicked is called after a handler has panicked.
	Panicked func()
	Logger   *slog.Logger
}

// Run connects, and connects again, until ctx ends.
func (n *NRI) Run(ctx context.Context) {
	fresh := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: time.Second, Steps: math.MaxInt32}
	for backoff := fresh; ; {
		start := time.Now()
		err := n.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		n.State("", fmt.Errorf("%s: %w; no container is checked before it starts; see topokeeper enable-nri", n.Socket, err))
		// Each connection makes the runtime hold up container starts to list them, so only a lasting one resets the pace.
		if time.Since(start) > configureTimeout {
			backoff = fresh
		}
		wake.Sleep(ctx, backoff.Step())
	}
}

// serve makes one connection, with a new stub as a used one cannot be trusted, and returns when it is lost.
func (n *NRI) serve(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", n.Socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	closed := errors.New("the runtime closed the connection")
	handlers := &plugin{NRI: n}
	defer handlers.retire()
	s, err := stub.New(handlers,
		stub.WithPluginIdx(pluginIndex), stub.WithPluginName(pluginName), stub.WithConnection(conn), stub.WithLogger(quiet{}),
		stub.WithOnClose(func() { lost(closed) }),
		stub.WithTTRPCOptions(nil, []ttrpc.ServerOpt{ttrpc.WithUnaryServerInterceptor(n.recovering)}))
	if err != nil {
		return err
	}
	started := make(chan error, 1)
	go func() { started <- s.Start(ctx) }()
	select {
	case err = <-started:
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(configureTimeout):
		err = errors.New("the runtime did not configure the plugin")
	}
	if err != nil {
		return err
	}
	defer s.Stop()
	<-ctx.Done()
	return context.Cause(ctx)
}

// recovering lets the request go ahead after a panic, which ttrpc would let end the process.
func (n *NRI) recovering(ctx context.Context, unmarshal ttrpc.Unmarshaler, info *ttrpc.UnaryServerInfo, method ttrpc.Method) (response any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			n.Panicked()
			n.Logger.Error("an NRI handler panicked; the request goes ahead", "method", info.FullMethod, "cause", cause, "stack", string(debug.Stack()))
			response, err = &api.Empty{}, nil // An empty message is a valid answer to every request.
		}
	}()
	return method(ctx, unmarshal)
}

// quiet drops the stub's log, whose failures come back as errors.
type quiet struct{}

func (quiet) Debugf(context.Context, string, ...any) {}
func (quiet) Infof(context.Context, string, ...any)  {}
func (quiet) Warnf(context.Context, string, ...any)  {}
func (quiet) Errorf(context.Context, string, ...any) {}

// plugin handles one connection. The stub subscribes to each handler that it has, and a
// runtime refuses events that it does not know: these are all in every release of NRI.
// Only CreateContainer ever returns an error.
type plugin struct {
	*NRI
	mu      sync.Mutex
	runtime string
	retired bool
}

// retire keeps a late Synchronize from reporting a lost connection as a good one.
func (p *plugin) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = true
}

func (p *plugin) Configure(_ context.Context, _, runtime, version string) (api.EventMask, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.runtime = runtime + " " + version
	return 0, nil
}

func (p *plugin) Synchronize(_ context.Context, pods []*api.PodSandbox, containers []*api.Container) ([]*api.ContainerUpdate, error) {
	sandboxes := make(map[string]*api.PodSandbox, len(pods))
	for _, pod := range pods {
		sandboxes[pod.GetId()] = pod
	}
	byID := make(map[string]*Container, len(containers))
	for _, container := range containers {
		if container.GetState() != api.ContainerState_CONTAINER_STOPPED {
			byID[container.GetId()] = fromNRI(sandboxes[container.GetPodSandboxId()], container)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.retired {
		p.Store.replace(byID)
		p.State(p.runtime, nil)
		p.Hint()
	}
	return nil, nil
}

func (p *plugin) RunPodSandbox(context.Context, *api.PodSandbox) error {
	p.Hint()
	return nil
}

func (p *plugin) StopPodSandbox(context.Context, *api.PodSandbox) error {
	p.Hint()
	return nil
}

func (p *plugin) CreateContainer(ctx context.Context, pod *api.PodSandbox, container *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	defer p.Hint()
	return nil, nil, p.Admit(ctx, fromNRI(pod, container))
}

// StartContainer is the first event at which the container has a cgroup.
func (p *plugin) StartContainer(_ context.Context, pod *api.PodSandbox, container *api.Container) error {
	p.Store.set(container.GetId(), fromNRI(pod, container))
	p.Hint()
	return nil
}

func (p *plugin) PostUpdateContainer(_ context.Context, pod *api.PodSandbox, container *api.Container) error {
	if old := p.Store.get(container.GetId()); old != nil {
		updated := fromNRI(pod, container)
		updated.Seen = old.Seen
		p.Store.set(old.ID, updated)
	}
	p.Hint()
	return nil
}

func (p *plugin) StopContainer(ctx context.Context, pod *api.PodSandbox, container *api.Container) ([]*api.ContainerUpdate, error) {
	return nil, p.RemoveContainer(ctx, pod, container)
}

func (p *plugin) RemoveContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) error {
	p.Store.set(container.GetId(), nil)
	p.Hint()
	return nil
}
