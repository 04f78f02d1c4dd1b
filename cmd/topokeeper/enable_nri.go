package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/containerd"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/enablenri"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func enableNRICommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "enable-nri [FILE]",
		Short: "Show or make the change that turns NRI on in containerd's configuration",
		Long: "Show or make the change that turns NRI on in containerd's configuration, which is\n" +
			containerd.DefaultConfig + " unless FILE is given. It restarts nothing.",
		Args: cobra.MaximumNArgs(1),
	}
	o := &enablenri.Options{Format: output.Flag(cmd)}
	cmd.Flags().BoolVar(&o.Write, "write", false, "make the change, and keep a backup")
	cmd.RunE = o.Run
	return cmd
}
