package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/plugin"
)

// addProbe adds --local, and the agent's flags that say where this machine's sources are.
func (s *nodeSource) addProbe() {
	var paths cobra.Command
	options := sourceFlags(&paths)
	paths.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = "with --local: " + flag.Usage })
	s.cmd.Flags().AddFlagSet(paths.Flags())
	s.cmd.Flags().BoolVar(&s.local, "local", false, "read this machine itself, with no agent (the default if no cluster is configured and no agent runs)")
	s.cmd.MarkFlagsMutuallyExclusive("local", "state-dir", "node", "selector")
	s.probe = func(ctx context.Context) (_ *query.Status, err error) {
		// Only doctor has a use for loading the eBPF program.
		options.EBPF = options.EBPF && s.cmd.Name() == "doctor"
		options.Logger = slog.New(slog.DiscardHandler)
		options.Cluster, err = s.kubeconfig.loader().ClientConfig()
		if absent := clientcmd.IsEmptyConfig(err) && s.kubeconfig.rules.ExplicitPath == ""; err != nil && !absent {
			return nil, err
		}
		return plugin.Probe(ctx, *options)
	}
	s.cmd.PreRun = func(*cobra.Command, []string) {
		paths.Flags().VisitAll(func(flag *pflag.Flag) { s.local = s.local || flag.Changed && s.stateDir == "" })
	}
}
