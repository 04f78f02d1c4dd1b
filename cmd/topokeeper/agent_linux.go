package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/agent"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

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
	o := &agent.Options{Agent: sourceFlags(cmd), Daemon: daemon.Flags(cmd, version()), Kubeconfig: nodes.KubeconfigFlags(cmd), Format: output.Flag(cmd)}
	flags := cmd.Flags()
	flags.DurationVar(&o.Agent.Resync, "sleep-interval", 20*time.Second, "time between reads of the kubelet when no event comes; 0 means never")
	flags.DurationVar(&o.Agent.AuditInterval, "audit-interval", 2*time.Minute, "time between audits of the running containers; 0 means only after changes")
	flags.BoolVar(&o.Agent.NoPublish, "no-publish", false, "print the object instead of writing it")
	flags.BoolVar(&o.Oneshot, "oneshot", false, "publish or print once, and exit")
	o.NFD = agent.NFDFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return agent.Run(cmd.Context(), cmd.OutOrStdout(), o) }
	return cmd
}
