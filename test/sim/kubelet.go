package sim

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// State is all that a simulated kubelet knows and does.
type State struct {
	// Pods are active.
	Pods []Pod
	// Finished pods are still in the checkpoints, and with ListsFinished also in the list, as before 1.34.
	Finished      []Pod
	ListsFinished bool
	// Unhealthy GPUs are not offered.
	Unhealthy     []string
	Policy, Scope string
	// CPUOptions are the CPU manager's policy options, such as "full-pcpus-only": "true".
	CPUOptions map[string]string
	// NoCPUManager and NoMemoryManager turn a manager off, as it is by default in a real kubelet.
	NoCPUManager, NoMemoryManager bool
	// Throttled refuses every call. Starting answers with nothing, as a kubelet does before it has its pods.
	Throttled, Starting bool
	// ConfigzStatus, if set, is configz's answer in place of the configuration.
	ConfigzStatus int
}

// Kubelet is a scripted kubelet. Its state outlasts Stop and Start.
type Kubelet struct {
	podresources.UnimplementedPodResourcesListerServer
	// Dir is its directory, and Socket its podresources socket.
	Dir, Socket string

	shape   Shape
	configz *http.Server
	address string
	server  *grpc.Server

	// changing orders whole changes, and mu guards what the servers read.
	changing sync.Mutex
	written  map[string][]byte
	mu       sync.Mutex
	state    State
	listed   *podresources.ListPodResourcesResponse
	offered  *podresources.AllocatableResourcesResponse
	calls    []time.Time
}

func newKubelet(n *Node) *Kubelet {
	return &Kubelet{
		Dir: n.Path("kubelet"), Socket: n.Path("kubelet/pod-resources/kubelet.sock"), shape: n.Shape, address: "127.0.0.1:0",
		state: State{Policy: "single-numa-node", Scope: "container"}, written: map[string][]byte{},
	}
}

// Start serves podresources and configz.
func (k *Kubelet) Start() error {
	if _, err := k.Change(func(*State) {}); err != nil {
		return err
	}
	if err := k.serveConfigz(); err != nil {
		return err
	}
	listener, err := listenUnix(k.Socket)
	if err != nil {
		return err
	}
	k.server = grpc.NewServer()
	podresources.RegisterPodResourcesListerServer(k.server, k)
	go k.server.Serve(listener) //nolint:errcheck // It ends when the server is stopped.
	return nil
}

// Stop closes the servers and their connections.
func (k *Kubelet) Stop() {
	if k.server != nil {
		k.server.Stop()
	}
	if k.configz != nil {
		k.configz.Close()
	}
}

func listenUnix(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return net.Listen("unix", path)
}

// Change edits the state, and rewrites the files that differ. It returns the moment at which
// the change became visible, which is after the answers and the files' contents were prepared.
func (k *Kubelet) Change(edit func(*State)) (time.Time, error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	state := k.State()
	edit(&state)
	listed, offered := listing(state), k.shape.offer(state)
	files, err := k.shape.files(state)
	if err != nil {
		return time.Time{}, err
	}
	renames, err := k.stage(files)
	if err != nil {
		return time.Time{}, err
	}
	k.mu.Lock()
	k.state, k.listed, k.offered = state, listed, offered
	k.mu.Unlock()
	visible := time.Now()
	for _, path := range renames {
		if err := os.Rename(path+stagedSuffix, path); err != nil {
			return visible, err
		}
	}
	return visible, nil
}

// State returns a copy of the state.
func (k *Kubelet) State() State {
	k.mu.Lock()
	defer k.mu.Unlock()
	state := k.state
	state.Pods, state.Finished, state.Unhealthy = slices.Clone(state.Pods), slices.Clone(state.Finished), slices.Clone(state.Unhealthy)
	return state
}

// Admit makes pods active.
func (k *Kubelet) Admit(pods ...Pod) error {
	_, err := k.Change(func(s *State) { s.Pods = append(s.Pods, pods...) })
	return err
}

// Release forgets a pod.
func (k *Kubelet) Release(pod Pod) error {
	_, err := k.Change(func(s *State) { s.Pods, s.Finished = Without(s.Pods, pod), Without(s.Finished, pod) })
	return err
}

// Without removes a pod from pods, in place.
func Without(pods []Pod, pod Pod) []Pod {
	return slices.DeleteFunc(pods, func(p Pod) bool { return p.UID == pod.UID })
}

// Calls returns when each podresources call came.
func (k *Kubelet) Calls() []time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.calls)
}

func (k *Kubelet) called() error {
	k.calls = append(k.calls, time.Now())
	if k.state.Throttled {
		return status.Error(codes.ResourceExhausted, "rejected by rate limit")
	}
	return nil
}

// List implements the podresources API.
func (k *Kubelet) List(context.Context, *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.listed, k.called()
}

// GetAllocatableResources implements the podresources API.
func (k *Kubelet) GetAllocatableResources(context.Context, *podresources.AllocatableResourcesRequest) (*podresources.AllocatableResourcesResponse, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.offered, k.called()
}
