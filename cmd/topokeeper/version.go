package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

// stampedVersion is set by the Makefile and the Dockerfile.
var stampedVersion string

// version is the stamped version, or else the module's, which is all that `go install` records.
func version() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(stampedVersion, module, "(devel)")
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this program's version", Args: cobra.NoArgs}
	out := output.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		build := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return out.Print(cmd.OutOrStdout(), build, func() error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "topokeeper %s (%s, %s)\n", build.Version, build.Go, build.Platform)
			return err
		})
	}
	return cmd
}
