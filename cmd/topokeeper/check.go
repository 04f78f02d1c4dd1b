package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/check"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/policy"
	"github.com/topokeeper/topokeeper/internal/objects"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Run the rules on manifests, without a cluster",
		Long: `Run the rules on manifests: files, folders, or - for standard input.

The exit status is 0 if nothing is denied, 1 if something is, and 2 if something could not be checked.`,
		Example: `  topokeeper check deploy/
  helm template ./chart | topokeeper check --kubernetes-version 1.34 -
  topokeeper check --old before.yaml after.yaml`,
	}
	o, flags := &check.Options{Format: output.Flag(cmd, "sarif"), Rules: policy.Flags(cmd), Version: version()}, cmd.Flags()
	flags.StringVar(&o.Kubernetes, "kubernetes-version", objects.LatestKubernetes, "the cluster's version, for its behavior and the gates' defaults")
	gateFlags(cmd, &o.Kueue, &o.Gates)
	flags.StringArrayVar(&o.Old, "old", nil, "file or folder with the objects as they are now, to judge an update; may be repeated")
	flags.StringSliceVar(&o.NUMAAttributes, "dra-numa-attributes", objects.DefaultNUMAAttributes(), "DRA device attributes that hold a NUMA node, in the order to try them")
	flags.StringVar(&o.FailOn, "fail-on", "deny", "mildest action that gives exit status 1: deny or warn")
	cmd.RunE = o.Run
	return cmd
}

// gateFlags adds the flags that check and the webhook share.
func gateFlags(cmd *cobra.Command, kueue *string, gates *[]string) {
	cmd.Flags().StringVar(kueue, "kueue-version", objects.LatestKueue, "Kueue's version, for its gates' defaults")
	cmd.Flags().StringArrayVar(gates, "feature-gates", nil, "the cluster's and Kueue's gates that differ from the defaults, as A=true,B=false")
}
