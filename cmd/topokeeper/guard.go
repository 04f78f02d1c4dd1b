package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/guardserver"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/guard"
)

func guardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "guard", Short: "Keep the scheduler from binding a pod to a node that would reject it", Args: cobra.NoArgs}
	o := guardserver.Options{Daemon: daemon.Flags(cmd, version()), HTTPS: daemon.HTTPSFlags(cmd, "/bind"), Kubeconfig: nodes.KubeconfigFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&o.Mode, "mode", guard.Enforce, "enforce, or dryrun to record what would be refused and change nothing")
	flags.StringVar(&o.Lease, "lease", "topokeeper-guard", "name of the Lease, in KUBERNETES_NAMESPACE, whose holder decides")
	flags.StringVar(&o.Advertise, "advertise-address", "", "IP or IP:port at which the other replica reaches this one (default: that of --addr, or else the IP that faces the API server)")
	flags.StringVar(&o.StartupTaint, "startup-taint", "", "key of a taint to remove from each node once its room has been read")
	flags.StringVar(&o.SkipFit, "skip-fit-namespace-selector", "", "label selector of the namespaces whose pods bind whether or not they fit")
	// These concern only manifests. They are accepted so that the guard can be given the webhook's arguments.
	for _, name := range []string{"kubernetes-version", "kueue-version", "feature-gates"} {
		flags.String(name, "", "has no effect")
		flags.Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return guardserver.Run(cmd.Context(), o) }
	return cmd
}
