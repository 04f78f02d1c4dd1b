package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/decisions"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/policy"
	"github.com/topokeeper/topokeeper/internal/query/client"
)

func decisionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decisions [ID]",
		Short: "List what the rules decided, or show one decision whole",
		Example: `  topokeeper decisions --action deny --since 1h
  topokeeper decisions -n ml --pod trainer-0 -f
  topokeeper decisions --state-dir /var/lib/topokeeper --limit 0 -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	list := &decisions.List{Selection: decisionFlags(cmd)}
	cmd.Flags().IntVar(&list.Limit, "limit", 100, fmt.Sprintf("show this many of the newest matches, at most %d; 0 shows all", client.MaxLimit))
	cmd.Flags().BoolVarP(&list.Follow, "follow", "f", false, "keep printing new decisions")
	cmd.AddCommand(replayCommand())
	cmd.RunE = list.Run
	return cmd
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Show which past decisions other rules would change",
		Long: `Show which past decisions other rules would change. Each logged input is judged again, as of
its own time, by the built-in rules and those given. Nothing is taken from the agents but their
logs, so pass their --config too if they have one.`,
		Example: "  topokeeper decisions replay --policy-dir ./new --since 7d",
		Args:    cobra.NoArgs,
	}
	selection, loader := decisionFlags(cmd), policy.Flags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return decisions.Replay(cmd, selection, loader) }
	return cmd
}

// decisionFlags adds the flags that choose decisions and their format.
func decisionFlags(cmd *cobra.Command) *decisions.Selection {
	s := &decisions.Selection{Agents: nodes.AgentFlags(cmd), Format: output.Flag(cmd)}
	s.Agents.Selection.Webhooks = true
	s.Namespace = s.Agents.NamespaceFilter(cmd, "only this namespace (default: all)")
	f, flags := &s.Log.Filter, cmd.Flags()
	flags.StringVar(&f.Pod, "pod", "", "only this pod, or this object at the webhook")
	flags.StringVar(&f.Rule, "rule", "", "only decisions in which this rule had a finding or was void")
	flags.StringVar((*string)(&f.Action), "action", "", "only this action, of --rule if that is set: allow, dryrun, warn or deny")
	flags.StringVar(&f.At, "at", "", "only this point: node, audit, bind, webhook, exclude, rejected, evicted or holdings")
	flags.Func("since", "only from this `time` on: an age such as 90m or 7d, a local date or time such as 03:00, or an RFC 3339 time", func(value string) (err error) {
		f.Since, err = decisions.ParseTime(value, time.Now())
		return err
	})
	flags.Func("until", "only up to this `time`, in the forms of --since", func(value string) (err error) {
		f.Until, err = decisions.ParseTime(value, time.Now())
		return err
	})
	return s
}
