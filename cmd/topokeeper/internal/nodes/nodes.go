// Package nodes has the flags that choose a cluster and its nodes, and fetches those nodes' statuses.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/internal/text"
)

const defaultStateDir = "/var/lib/topokeeper"

// Agents holds the flags that choose which agents to ask.
type Agents struct {
	*Kubeconfig
	StateDir  string
	Selection client.Selection
}

// AgentFlags adds those flags to cmd.
func AgentFlags(cmd *cobra.Command) *Agents {
	a := &Agents{Kubeconfig: ClientFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&a.StateDir, "state-dir", "", "on a node: the agent's state directory, such as "+defaultStateDir+" (default: ask through the cluster)")
	flags.StringSliceVar(&a.Selection.Nodes, "node", nil, "ask only these nodes")
	flags.StringVarP(&a.Selection.NodeSelector, "selector", "l", "", "ask only the nodes that match this label selector")
	flags.StringVar(&a.Selection.Namespace, "agent-namespace", "", "namespace that topokeeper is installed in (default: search all)")
	cmd.MarkFlagsMutuallyExclusive("state-dir", "node", "selector")
	a.completeFlag(cmd, "node", "nodes")
	return a
}

// Peers returns at least one peer, or an error.
func (a *Agents) Peers(ctx context.Context) ([]client.Peer, error) {
	if a.StateDir != "" {
		return []client.Peer{client.Local(a.StateDir)}, nil
	}
	config, err := a.Config()
	if err != nil {
		return nil, err
	}
	return client.Find(ctx, config, a.Selection)
}

// Source holds the flags that say where to learn the state of nodes: from agents, or from this machine.
type Source struct {
	*Agents
	// Local chooses Probe, which reads this machine. Probe is nil where the agent cannot run.
	Local bool
	Probe func(context.Context) (*query.Status, error)
	// Asked are the agents that [Source.Statuses] last asked.
	Asked []client.Peer

	cmd *cobra.Command
}

// Answer is one node's status, or why it gave none.
type Answer = client.Answer[query.Status]

// Flags adds [AgentFlags] to cmd. The caller adds --local, where there is a probe.
func Flags(cmd *cobra.Command) *Source { return &Source{Agents: AgentFlags(cmd), cmd: cmd} }

// OnNode says whether the flags point at this machine and not at a cluster.
func (s *Source) OnNode() bool { return s.Local || s.StateDir != "" }

// FallBack turns to this machine when no cluster is configured and no flag has chosen.
func (s *Source) FallBack() {
	_, err := s.Loader().ClientConfig()
	if s.OnNode() || s.Probe == nil || !clientcmd.IsEmptyConfig(err) || len(s.Selection.Nodes) > 0 || s.Selection.NodeSelector != "" {
		return
	}
	if _, err := os.Stat(filepath.Join(defaultStateDir, query.SocketName)); err == nil {
		s.StateDir = defaultStateDir
		return
	}
	s.Local = true
	s.Warn("No cluster is configured, so this is about the machine that you are on.")
}

// Statuses returns an answer for each chosen node.
func (s *Source) Statuses(ctx context.Context) ([]Answer, error) {
	if s.FallBack(); s.Local {
		status, err := s.Probe(ctx)
		if err != nil {
			return nil, err
		}
		return []Answer{{Node: status.Ledger.Node, Value: *status}}, nil
	}
	defer output.Progress("Asking the agents")()
	var err error
	if s.Asked, err = s.Peers(ctx); err != nil {
		return nil, fmt.Errorf("%w\non a node, --local reads it without an agent", err)
	}
	answers := client.Ask[query.Status](ctx, s.Asked, query.StatusPath)
	for i, answer := range answers {
		switch {
		case answer.Err != nil:
		case answer.Value.Ledger == nil:
			answers[i].Err = errors.New("the agent has not read its node yet; try again")
		case s.StateDir != "":
			answers[i].Node = answer.Value.Ledger.Node
		}
	}
	return answers, nil
}

// Answered splits answers into the statuses and one error for the nodes that gave none.
func Answered(answers []Answer) (statuses []*query.Status, failures error) {
	for i, answer := range answers {
		if answer.Err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", answer.Node, answer.Err))
		} else {
			statuses = append(statuses, &answers[i].Value)
		}
	}
	return statuses, failures
}

// Warn prints a line to the command's standard error.
func (s *Source) Warn(line string) { s.cmd.PrintErrln(text.Printable(line)) }

// WarnIfStale names the nodes whose kubelets cannot be read now, since what is shown of them is old or missing.
func (s *Source) WarnIfStale(statuses []*query.Status) {
	for _, status := range statuses {
		if err := Stale(status); err != nil {
			s.Warn(status.Ledger.Node + ": " + err.Error())
		}
	}
}

// Stale says how old a status is, if the agent cannot read its kubelet now.
func Stale(status *query.Status) error {
	fault := status.Fault(query.SourcePodResources)
	switch {
	case fault == "":
		return nil
	case status.KubeletRead.IsZero():
		return fmt.Errorf("who holds what is old or unknown: %s", fault)
	default:
		return fmt.Errorf("who holds what is %s old, from %s: %s",
			status.Time.Sub(status.KubeletRead).Round(time.Second), status.KubeletRead.UTC().Format(time.RFC3339), fault)
	}
}
