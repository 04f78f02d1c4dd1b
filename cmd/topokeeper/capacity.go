package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/capacity"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func capacityCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "capacity (--request RESOURCE=AMOUNT,... | -f MANIFEST)",
		Short: "Count how many more pods of one size fit, by node and in all",
		Long: `Count how many more pods of one size fit, by node and in all.

FIT is how many the kubelet would admit. SCHEDULER is how many the stock scheduler
would count, as it sees only a node's totals. STRANDED has the CPUs and devices that
would stay free, each with the resource that runs out first.

Exit status: 0, or 2 if no node can tell.`,
		Example: "  topokeeper capacity --request cpu=8,memory=32Gi,nvidia.com/gpu=2\n  topokeeper capacity -f job.yaml -l pool=gpu",
		Args:    cobra.NoArgs,
	}
	source, format := nodeFlags(cmd), output.Flag(cmd)
	requests := cmd.Flags().StringSlice("request", nil, "the requests and limits of a pod with one container, such as cpu=8,memory=32Gi")
	files := manifestFlag(cmd, "manifest with one pod or pod template, or - for standard input")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return capacity.Run(cmd, source, format, capacity.Question{Requests: *requests, Files: *files})
	}
	return cmd
}
