// Package top shows where containers run and keep their memory, once or as a live view.
package top

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/internal/text"
)

// Options are the command's own flags.
type Options struct {
	// Namespace is empty for all.
	Namespace string
	Interval  time.Duration
	Once      bool
}

// Run redraws a terminal until the user quits, and otherwise prints once.
func Run(cmd *cobra.Command, agents *nodes.Agents, format *output.Format, o Options) error {
	if o.Interval < time.Second {
		return fmt.Errorf("--interval %s is too short: agents read their counters at most once a second", o.Interval)
	}
	done := output.Progress("Asking the agents")
	defer done()
	peers, err := agents.Peers(cmd.Context())
	if err != nil {
		return err
	}
	ask := func(ctx context.Context) view {
		defer done() // Only the first round shows progress.
		v := newView(client.Ask[query.LocalityReport](ctx, peers, query.LocalityPath), o.Namespace)
		v.wide = format.Wide
		return v
	}
	if format.Name == "table" && !o.Once && term.IsTerminal(int(os.Stdout.Fd())) {
		return watch(cmd.Context(), o.Interval, ask)
	}
	v := ask(cmd.Context())
	if len(v.nodes) > 0 {
		err = format.Print(cmd.OutOrStdout(), v.nodes, func() error {
			err := format.Table(cmd.OutOrStdout(), v.rows(widestBar))
			for _, note := range v.notes() {
				cmd.PrintErrln(text.Printable(note))
			}
			return err
		})
	}
	return errors.Join(append(v.failures, err)...)
}

// nodeReport is one agent's report.
type nodeReport struct {
	Node string `json:"node"`
	query.LocalityReport
}

// view is one round of answers.
type view struct {
	nodes    []nodeReport
	failures []error
	wide     bool
}

func newView(answers []client.Answer[query.LocalityReport], namespace string) view {
	var v view
	for _, answer := range answers {
		if answer.Err != nil {
			v.failures = append(v.failures, fmt.Errorf("%s: %w", answer.Node, answer.Err))
			continue
		}
		report := answer.Value
		report.Containers = slices.DeleteFunc(report.Containers, func(c query.ContainerUsage) bool { return namespace != "" && c.Namespace != namespace })
		slices.SortStableFunc(report.Containers, worstLocalityFirst)
		v.nodes = append(v.nodes, nodeReport{answer.Node, report})
	}
	return v
}

// worstLocalityFirst puts containers without an estimate last.
func worstLocalityFirst(a, b query.ContainerUsage) int {
	rank := func(c query.ContainerUsage) float64 {
		if c.Locality == nil || c.Locality.Estimate == nil {
			return 2
		}
		return *c.Locality.Estimate
	}
	return cmp.Compare(rank(a), rank(b))
}

// watch redraws the terminal until ctx ends or the user quits.
func watch(ctx context.Context, interval time.Duration, ask func(context.Context) view) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	v := ask(ctx)
	if len(v.nodes) == 0 {
		return errors.Join(v.failures...)
	}
	if keyboard, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
		defer term.Restore(int(os.Stdin.Fd()), keyboard) //nolint:errcheck // The terminal is gone if this fails.
		go func() {
			defer quit()
			const ctrlC, ctrlD = 3, 4
			for key := []byte{0}; key[0] != 'q' && key[0] != ctrlC && key[0] != ctrlD; {
				if _, err := os.Stdin.Read(key); err != nil {
					return
				}
			}
		}()
	}
	// The alternate screen, with no cursor and no wrapping of long lines.
	fmt.Print("\x1b[?1049h\x1b[?25l\x1b[?7l")
	defer fmt.Print("\x1b[?7h\x1b[?25h\x1b[?1049l")
	for ctx.Err() == nil {
		width, height, _ := term.GetSize(int(os.Stdout.Fd()))
		frame := "\x1b[H"
		for i, line := range v.screen(cmp.Or(width, 80), cmp.Or(height, 24)) {
			if i > 0 {
				frame += "\r\n"
			}
			frame += "\x1b[K" + line
		}
		if _, err := io.WriteString(os.Stdout, frame+"\x1b[J"); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
			v = ask(ctx)
		}
	}
	return nil
}
