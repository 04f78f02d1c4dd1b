package policy

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/internal/wake"
)

// Status holds the flags of `policy status`.
type Status struct {
	Agents  *nodes.Agents
	Format  *output.Format
	Wait    bool
	From    string
	Timeout time.Duration
}

// process is the answer of one agent or replica.
type process struct {
	Name string `json:"name"`
	daemon.PolicyStatus
	// Unanswered is why it gave no answer.
	Unanswered string `json:"unanswered,omitempty"`
}

// waitPause is the time between two rounds of --wait.
const waitPause = time.Second

// Run prints which rules each process runs.
func (s *Status) Run(cmd *cobra.Command, _ []string) error {
	ctx, deadline := cmd.Context(), time.Now().Add(s.Timeout)
	s.Agents.Selection.Webhooks = true
	done := output.Progress("Asking the agents")
	defer done()
	for {
		all, err := s.ask(ctx)
		if err != nil {
			return err
		}
		pending := s.pending(all)
		refused := slices.ContainsFunc(all, func(p process) bool { return p.Error != "" })
		// Waiting does not help once every process has refused the new set.
		allRefused := !slices.ContainsFunc(all, func(p process) bool { return p.Error == "" || !p.Ready })
		if s.Wait && pending != "" && !allRefused && time.Now().Before(deadline) {
			if !wake.Sleep(ctx, waitPause) {
				return context.Cause(ctx)
			}
			continue
		}
		done()
		if err := s.Format.Print(cmd.OutOrStdout(), all, func() error { return s.print(cmd.OutOrStdout(), all) }); err != nil {
			return err
		}
		if pending != "" {
			cmd.PrintErrln(text.Printable(pending))
		}
		switch {
		case slices.ContainsFunc(all, func(p process) bool { return p.Unanswered != "" }):
			return output.Failed
		case pending != "" || refused:
			return output.ExitStatus(1)
		}
		return nil
	}
}

// ask finds the processes anew each time, since a rollout replaces them.
func (s *Status) ask(ctx context.Context) (all []process, _ error) {
	peers, err := s.Agents.Peers(ctx)
	if err != nil {
		return nil, err
	}
	for _, answer := range client.Ask[daemon.PolicyStatus](ctx, peers, daemon.PolicyPath) {
		p := process{Name: answer.Node, PolicyStatus: answer.Value}
		if answer.Err != nil {
			p.Unanswered = answer.Err.Error()
		}
		all = append(all, p)
	}
	return all, nil
}

// pending says why the processes cannot be said to run one set, or returns "".
func (s *Status) pending(all []process) string {
	for _, p := range all {
		switch {
		case p.Unanswered != "":
			return p.Name + " did not answer."
		case !p.Ready:
			return p.Name + " lacks some of its rules."
		case p.Revision == s.From:
			return p.Name + " still runs " + s.From + "."
		case p.Revision != all[0].Revision:
			return all[0].Name + " and " + p.Name + " run different revisions."
		}
	}
	return ""
}

// print gives each error and warning once below the table, as thousands of processes may share it.
func (s *Status) print(w io.Writer, all []process) error {
	rows := [][]string{{"PROCESS", "REVISION", "STATE", "SUSPENDED"}}
	who := map[string][]string{}
	for _, p := range all {
		state, note := "ok", ""
		switch {
		case p.Unanswered != "":
			state, note = "no answer", p.Unanswered
		case !p.Ready:
			state, note = "not ready", p.Error
		case p.Error != "":
			state, note = "refused", p.Error
		}
		if note != "" {
			who[state+": "+note] = append(who[state+": "+note], p.Name)
		}
		for _, warning := range p.Warnings {
			who["warning: "+warning] = append(who["warning: "+warning], p.Name)
		}
		rows = append(rows, []string{p.Name, cmp.Or(p.Revision, "-"), state, cmp.Or(strings.Join(p.Suspended, ","), "-")})
	}
	var prose output.Prose
	if err := s.Format.Table(&prose, rows); err != nil {
		return err
	}
	for _, note := range slices.Sorted(maps.Keys(who)) {
		prose.Line("")
		if names := who[note]; len(names) > 1 {
			prose.Line("%s and %d more:", names[0], len(names)-1)
		} else {
			prose.Line("%s:", names[0])
		}
		for line := range strings.SplitSeq(note, "\n") {
			prose.Line("  %s", line)
		}
	}
	_, err := prose.WriteTo(w)
	return err
}
