// Package scheduling runs a real kube-scheduler, with its defaults, against simulated nodes
// that have real agents, and kubelets that admit or reject what is bound to them.
package scheduling

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// Cluster is an API server, a scheduler and nodes. Its nodes may be added only from one goroutine.
type Cluster struct {
	*apiserver.Server
	Nodes []*Node
	// Binary is topokeeper, and Dir has the programs' logs.
	Binary, Dir string

	pods      kube.Set[*corev1.Pod]
	scheduler *exec.Cmd
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// Start starts a cluster that has no nodes. It finds kube-scheduler beside kube-apiserver.
func Start(ctx context.Context) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "scheduling")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir}
	c.ctx, c.stop = context.WithCancel(ctx)
	if err := c.start(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start() error {
	scheduler, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kube-scheduler"))
	if err != nil {
		return fmt.Errorf("%w; install it on the PATH, or in KUBEBUILDER_ASSETS", err)
	}
	if c.Binary, err = process.Build(c.Dir); err != nil {
		return err
	}
	if c.Server, err = apiserver.Start(c.ctx); err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "topokeeper"}}
	if _, err := c.Core.Namespaces().Create(c.ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := c.InstallCRD(c.ctx); err != nil {
		return err
	}
	c.pods.Reduce, c.pods.Same, c.pods.Changed = func(*corev1.Pod) {}, func(_, _ *corev1.Pod) bool { return false }, func() {}
	c.running.Go(func() {
		c.pods.Run(c.ctx, cache.NewListWatchFromClient(c.Core.RESTClient(), "pods", "", fields.Everything()), &corev1.Pod{})
	})
	// Without its own Lease the scheduler survives a restart of the API server, as it would behind a supervisor.
	c.scheduler, err = c.spawn("scheduler", process.Command(scheduler, "", "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0"))
	return err
}

// spawn starts a program whose output is appended to Dir/name.log.
func (c *Cluster) spawn(name string, cmd *exec.Cmd) (*exec.Cmd, error) {
	log, err := os.OpenFile(filepath.Join(c.Dir, name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	return cmd, cmd.Start()
}

func kill(cmd *exec.Cmd) {
	if cmd != nil && cmd.Process != nil {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()
	}
}

// Close ends every program, and removes all files.
func (c *Cluster) Close() {
	c.stop()
	c.running.Wait()
	for _, n := range c.Nodes {
		n.KillAgent()
		n.Close()
	}
	kill(c.scheduler)
	if c.Server != nil {
		c.Server.Close()
	}
	os.RemoveAll(c.Dir)
}

// AddNode starts a node whose kubelet has the settings that configure gives it. Its agent is not started yet.
func (c *Cluster) AddNode(name string, shape sim.Shape, configure func(*sim.State), taints ...corev1.Taint) (*Node, error) {
	simulated, err := sim.Start(shape)
	if err != nil {
		return nil, err
	}
	n := &Node{Node: simulated, Name: name, cluster: c}
	c.Nodes = append(c.Nodes, n)
	if _, err := n.Kubelet.Change(configure); err != nil {
		return nil, err
	}
	count := func(amount int) resource.Quantity { return *resource.NewQuantity(int64(amount), resource.DecimalSI) }
	n.allocatable = corev1.ResourceList{
		corev1.ResourceCPU: count(shape.Zones*shape.CPUs - 1), sim.GPU: count(shape.Zones * shape.GPUs), corev1.ResourcePods: count(250),
		corev1.ResourceMemory: *resource.NewQuantity(int64(shape.Zones)*sim.AllocatableMemory(0), resource.BinarySI),
	}
	object, err := c.Core.Nodes().Create(c.ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Capacity: n.allocatable, Allocatable: n.allocatable, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.34.3"}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	object.Spec.Taints = taints // This drops the taint not-ready, as the node controller would.
	if _, err := c.Core.Nodes().Update(c.ctx, object, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	c.running.Go(func() { n.runKubelet(c.ctx) })
	return n, nil
}

// Await polls until check passes, and otherwise returns its last error.
func Await(ctx context.Context, limit time.Duration, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, limit, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	return errors.Join(last, err)
}
