package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/explain"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/workload"
	"github.com/topokeeper/topokeeper/internal/kube"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain (POD | KIND/NAME | -f MANIFEST)",
		Short: "Say whether a pod or a workload fits the nodes' zones, and if not, why and what would",
		Long: `Say whether a pod or a workload fits the nodes' zones, and if not, why and what would.

It predicts the kubelet's verdict from each node's state now, and places all of a
workload's pods in turn. For a workload in the cluster, it counts only the pods that
have no node yet. A pod that is bound to a node is tried on that node unless others
are chosen. For a pod that was rejected, it also shows why that happened.

Exit status: 0 if all pods fit, 1 if some do not, 2 if there is no telling.`,
		Example: "  topokeeper explain -n ml train-0\n  topokeeper explain -n ml deploy/infer --replicas 12\n  topokeeper explain -f job.yaml -l pool=gpu",
		Args:    cobra.MaximumNArgs(1),
	}
	source, format := nodeFlags(cmd), output.Flag(cmd)
	namespace := source.NamespaceFlag(cmd, "the namespace of the pod or workload (default: the context's)")
	files := manifestFlag(cmd, "manifest with pods or pod templates, or - for standard input")
	replicas := cmd.Flags().Int("replicas", 0, "the number of pods of each template (default: the workload's own)")
	completePods := source.Complete(func(ctx context.Context, core *kube.Client) ([]string, error) {
		return nodes.ListNames(ctx, core.RESTClient().Get().Namespace(workload.Namespace(*namespace, source.Kubeconfig)).Resource("pods"))
	})
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args)+len(*files) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completePods(cmd, args, prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		q := explain.Question{Name: cmd.Flags().Arg(0), Files: *files, Namespace: *namespace}
		if cmd.Flags().Changed("replicas") {
			q.Replicas = replicas
		}
		return explain.Run(cmd, source, format, q)
	}
	return cmd
}

func manifestFlag(cmd *cobra.Command, usage string) *[]string {
	files := cmd.Flags().StringArrayP("filename", "f", nil, usage)
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	return files
}
