package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/plugin"
)

// nodeFlags adds the flags that choose nodes, with --local and the agent's flags that say where this machine's sources are.
func nodeFlags(cmd *cobra.Command) *nodes.Source {
	source := nodes.Flags(cmd)
	var paths cobra.Command
	options := sourceFlags(&paths)
	paths.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = "with --local: " + flag.Usage })
	cmd.Flags().AddFlagSet(paths.Flags())
	cmd.Flags().BoolVar(&source.Local, "local", false, "read this machine itself, with no agent (the default if no cluster is configured and no agent runs)")
	cmd.MarkFlagsMutuallyExclusive("local", "state-dir", "node", "selector")
	source.Probe = func(ctx context.Context) (_ *query.Status, err error) {
		// Only doctor has a use for loading the eBPF program.
		options.EBPF = options.EBPF && cmd.Name() == "doctor"
		options.Logger = slog.New(slog.DiscardHandler)
		if options.Cluster, err = source.ConfigIfAny(); err != nil {
			return nil, err
		}
		return plugin.Probe(ctx, *options)
	}
	// Any of the sources' flags implies --local.
	cmd.PreRun = func(*cobra.Command, []string) {
		paths.Flags().VisitAll(func(flag *pflag.Flag) { source.Local = source.Local || flag.Changed && source.StateDir == "" })
	}
	return source
}
