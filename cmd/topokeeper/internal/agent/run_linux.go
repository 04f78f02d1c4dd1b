package agent

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/plugin"
)

const (
	// startJitter spreads the first requests of agents that start together.
	startJitter = 150 * time.Millisecond
	// bundleWait is how long --oneshot waits for its bundles.
	bundleWait = 15 * time.Second
)

// Options holds the values of the command's flags.
type Options struct {
	Agent      *plugin.Options
	Daemon     *daemon.Options
	Kubeconfig *nodes.Kubeconfig
	NFD        *NFD
	Format     *output.Format
	Oneshot    bool
}

// Run runs the agent until ctx ends. Objects that are not published go to stdout.
func Run(ctx context.Context, stdout io.Writer, o *Options) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := o.NFD.apply(o.Agent); err != nil {
		return err
	}
	limitRuntime()
	options := *o.Agent
	if options.Cluster, err = o.Kubeconfig.ConfigIfAny(); err != nil {
		return err
	}
	if options.Cluster != nil {
		options.Cluster.UserAgent = "topokeeper/" + options.Version
	}
	if o.Oneshot {
		// A running agent may own the state directory, and one read needs no counters.
		o.Daemon.Policy.StateDir, options.EBPF = "", false
	}

	begin := time.Now().Add(rand.N(startJitter))
	d, err := o.Daemon.Start(ctx, options.Node)
	if err != nil {
		return err
	}
	defer d.Close()
	wake.Sleep(ctx, time.Until(begin))

	options.Engine, options.Reloaded, options.Log, options.PolicyTimeout = d.Engine, d.Reloaded, d.Log, o.Daemon.Policy.Timeout
	options.StateDir, options.Locked, options.Logger, options.Metrics = o.Daemon.Policy.StateDir, d.Locked, d.Logger, d.Registry
	options.TextMetrics = true
	options.Print = func(object *v1alpha2.NodeResourceTopology) {
		if err := printObject(stdout, o.Format, object); err != nil {
			d.Logger.Warn("printing the object", "error", err)
		}
	}
	if options.Cluster == nil && !options.NoPublish {
		d.Logger.Warn("there is no kubeconfig, so the object is printed and not published")
	}
	agent, err := plugin.New(ctx, options)
	if err != nil {
		return err
	}
	if o.Oneshot {
		if o.Daemon.Policy.OPAConfig != "" {
			awaitBundles(ctx, d)
		}
		return agent.Once(ctx)
	}
	run := func(ctx context.Context) error {
		agent.Run(ctx)
		return nil
	}
	return d.Serve(ctx, daemon.Service{Healthy: agent.Healthy, Ready: agent.Ready, Routes: agent.Routes(), Metrics: agent.WriteMetrics, Run: run})
}

// awaitBundles returns when the rules are whole or the time is up. The engine's state then says what is missing.
func awaitBundles(ctx context.Context, d *daemon.Daemon) {
	ctx, cancel := context.WithTimeout(ctx, bundleWait)
	defer cancel()
	for d.PolicyReady() != nil && d.Reloaded.Wait(ctx) {
		continue
	}
}

// limitRuntime sets Go's runtime up for a small process on a large machine, unless the environment says otherwise.
func limitRuntime() {
	// On hundreds of CPUs, Go would keep a cache for each, and wake a quarter of them for every collection.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}

func printObject(w io.Writer, format *output.Format, object *v1alpha2.NodeResourceTopology) error {
	if format.Name == "yaml" {
		fmt.Fprintln(w, "---")
	}
	return format.Print(w, object, func() error {
		rows := [][]string{{"ZONE", "RESOURCE", "CAPACITY", "ALLOCATABLE", "AVAILABLE"}}
		for _, zone := range object.Zones {
			for _, r := range zone.Resources {
				row := []string{zone.Name, r.Name}
				for _, quantity := range []resource.Quantity{r.Capacity, r.Allocatable, r.Available} {
					row = append(row, resource.NewQuantity(quantity.Value(), resource.BinarySI).String())
				}
				rows = append(rows, row)
			}
		}
		defer fmt.Fprintln(w)
		return format.Table(w, rows)
	})
}
