package main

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
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/plugin"
)

// startJitter spreads the first requests of agents that start together.
const startJitter = 150 * time.Millisecond

func init() { commands = append(commands, agentCommand) }

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Run the node agent",
		Long: `Run the node agent. It publishes this node's NodeResourceTopology, and checks each container
against the rules before the runtime creates it. Without a cluster it prints the object instead.

The environment gives the node's name (NODE_NAME), its address (NODE_ADDRESS) and the agent's own
namespace (KUBERNETES_NAMESPACE).`,
		Args: cobra.NoArgs,
	}
	o, d, cluster, out := sourceFlags(cmd), decidingFlags(cmd), kubeconfigFlags(cmd), outputFlag(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&o.Resync, "sleep-interval", 20*time.Second, "time between reads of the kubelet when no event comes; 0 means never")
	flags.DurationVar(&o.AuditInterval, "audit-interval", 2*time.Minute, "time between audits of the running containers; 0 means only after changes")
	flags.BoolVar(&o.NoPublish, "no-publish", false, "print the object instead of writing it")
	oneshot := flags.Bool("oneshot", false, "publish or print once, and exit")
	applyNFD := nfdFlags(cmd, o, d)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		applyNFD()
		stayLean()
		if o.Cluster, err = clusterIfAny(cluster); err != nil {
			return err
		}
		if *oneshot {
			// A running agent may own the state directory, and one read needs no counters.
			d.policy.StateDir, o.EBPF = "", false
		}
		begin := time.Now().Add(rand.N(startJitter))
		if err := d.start(ctx, o.Node); err != nil {
			return err
		}
		defer d.close()
		wake.Sleep(ctx, time.Until(begin))

		o.Engine, o.Reloaded, o.Log, o.PolicyTimeout = d.engine, d.reloaded, d.log, d.policy.Timeout
		o.Logger, o.Metrics = d.logger, d.registry
		o.Print = func(object *v1alpha2.NodeResourceTopology) {
			if err := printObject(cmd.OutOrStdout(), out, object); err != nil {
				d.logger.Warn("printing the object", "error", err)
			}
		}
		if o.Cluster == nil && !o.NoPublish {
			d.logger.Warn("there is no kubeconfig, so the object is printed and not published")
		}
		agent, err := plugin.New(ctx, *o)
		if err != nil {
			return err
		}
		if *oneshot {
			return agent.Once(ctx)
		}
		return d.serve(ctx, agent.Healthy, agent.Ready, agent.Routes(), func(ctx context.Context) error {
			agent.Run(ctx)
			return nil
		})
	}
	return cmd
}

// stayLean sets Go's runtime up for a small guest on a large machine, unless the environment says otherwise.
func stayLean() {
	// On hundreds of CPUs, Go would keep a cache for each, and wake a quarter of them for every collection.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(60)
	}
}

// clusterIfAny returns nil on a machine that is not part of a cluster.
func clusterIfAny(k *kubeconfig) (*rest.Config, error) {
	config, err := k.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) && k.rules.ExplicitPath == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set --kubeconfig, or give the pod a service account token", err)
	}
	config.UserAgent = "topokeeper/" + version()
	return config, nil
}

func printObject(w io.Writer, out *output, object *v1alpha2.NodeResourceTopology) error {
	if out.format == "yaml" {
		fmt.Fprintln(w, "---")
	}
	return out.print(w, object, func() error {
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
		return printTable(w, rows)
	})
}
