// Command topokeeper is the node agent, the admission webhook and the tools that go with them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/internal/text"
)

// commands is filled by each command's file, as not every command is built for every system.
var commands []func() *cobra.Command

// exitStatus ends the program with a status and no message: the command has printed its verdict.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// failed is the status of a command that could not do its job. Status 1 is kept for verdicts.
const failed = 2

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := rootCommand()
	root.SetArgs(acceptNFD(os.Args))
	err := root.ExecuteContext(ctx)
	stop()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(os.Stderr, "topokeeper:", text.Printable(strings.TrimSuffix(line, "\n")))
		}
		os.Exit(failed)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "topokeeper",
		Short:         "Keep a node's NUMA topology published, checked and explained",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl topokeeper"}
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}
