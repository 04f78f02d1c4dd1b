//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
)

// nodeFlags has no --local, as only a Linux machine can be a node.
func nodeFlags(cmd *cobra.Command) *nodes.Source { return nodes.Flags(cmd) }

func agentCommand() *cobra.Command {
	return &cobra.Command{Use: "agent", Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return errors.New("the agent runs only on Linux")
	}}
}
