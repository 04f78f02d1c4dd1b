package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/webhook"
)

func webhookCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "webhook", Short: "Serve the rules as an admission webhook", Args: cobra.NoArgs}
	o := &webhook.Options{
		Daemon: daemon.Flags(cmd, version()), HTTPS: daemon.HTTPSFlags(cmd, "/validate and /mutate"), Kubeconfig: nodes.KubeconfigFlags(cmd),
	}
	cmd.Flags().StringVar(&o.Kubernetes, "kubernetes-version", "", "the cluster's version, for its behavior and the gates' defaults (default: ask the API server)")
	gateFlags(cmd, &o.Kueue, &o.Gates)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return o.Run(cmd.Context()) }
	return cmd
}
