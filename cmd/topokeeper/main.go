// Command topokeeper is the node agent, the admission webhook and the tools that go with them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/agent"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/text"
)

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
	root.AddCommand(
		agentCommand(),
		capacityCommand(),
		checkCommand(),
		cleanupCommand(),
		decisionsCommand(),
		diffCommand(),
		doctorCommand(),
		enableNRICommand(),
		explainCommand(),
		guardCommand(),
		podsCommand(),
		policyCommand(),
		topCommand(),
		topologyCommand(),
		versionCommand(),
		webhookCommand(),
	)
	return root
}

// servers may take their time to stop after a signal. Any other command has stopWait.
var servers = []string{"agent", "guard", "webhook"}

const stopWait = 500 * time.Millisecond

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root, args := rootCommand(), acceptNFD(os.Args)
	finished := make(chan struct{})
	if cmd, _, err := root.Find(args); err == nil && !slices.Contains(servers, cmd.Name()) {
		// A read of standard input or of a named pipe does not end with the context.
		context.AfterFunc(ctx, func() {
			select {
			case <-finished:
			case <-time.After(stopWait):
				exit(context.Cause(ctx))
			}
		})
	}
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	close(finished)
	if err != nil {
		exit(err)
	}
}

// acceptNFD returns the arguments, after translating a command line that was written for nfd-topology-updater.
func acceptNFD(args []string) []string { return agent.TranslateNFD(rootCommand(), args) }

func exit(err error) {
	status, printed := errors.AsType[output.ExitStatus](err)
	if !printed {
		status = output.Failed
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(os.Stderr, "topokeeper:", text.Printable(strings.TrimSuffix(line, "\n")))
		}
	}
	os.Exit(int(status))
}
