package main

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

	"github.com/topokeeper/topokeeper/internal/query"
)

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch where containers run and keep their memory, worst locality first",
		Long: `Watch where containers run and keep their memory, worst locality first.

LOCAL estimates the share of a container's memory that is in the zone where it
runs. Each zone has a bar for its share of recent CPU time, and one for its share
of memory. A dash is a figure that cannot be measured.

On a terminal the view is redrawn until q is pressed. Otherwise it is printed once.`,
		Example: "  topokeeper top --node worker-3\n  topokeeper top -n telco -o json",
		Args:    cobra.NoArgs,
	}
	agents, out := agentFlags(cmd), outputFlag(cmd)
	namespace := cmd.Flags().StringP("namespace", "n", "", "show only this namespace's containers")
	interval := cmd.Flags().Duration("interval", 2*time.Second, "time between redraws")
	once := cmd.Flags().Bool("once", false, "print once, even on a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval < time.Second {
			return fmt.Errorf("--interval %s is too short: agents read their counters at most once a second", *interval)
		}
		peers, err := agents.peers(cmd.Context())
		if err != nil {
			return err
		}
		ask := func(ctx context.Context) topView {
			return newTopView(query.Ask[query.LocalityReport](ctx, peers, query.LocalityPath), *namespace)
		}
		if out.format == "table" && !*once && term.IsTerminal(int(os.Stdout.Fd())) {
			return watchTop(cmd.Context(), *interval, ask)
		}
		view := ask(cmd.Context())
		if len(view.nodes) > 0 {
			err = out.print(cmd.OutOrStdout(), view.nodes, func() error {
				return errors.Join(view.table(cmd.OutOrStdout(), widestBar), printTopNotes(cmd.ErrOrStderr(), view.notes()))
			})
		}
		return errors.Join(append(view.failures, err)...)
	}
	return cmd
}

// topNode is one agent's report.
type topNode struct {
	Node string `json:"node"`
	query.LocalityReport
}

// topView is one round of answers.
type topView struct {
	nodes    []topNode
	failures []error
}

func newTopView(answers []query.Answer[query.LocalityReport], namespace string) topView {
	var view topView
	for _, answer := range answers {
		if answer.Err != nil {
			view.failures = append(view.failures, fmt.Errorf("%s: %w", answer.Node, answer.Err))
			continue
		}
		report := answer.Value
		report.Containers = slices.DeleteFunc(report.Containers, func(c query.ContainerUsage) bool { return namespace != "" && c.Namespace != namespace })
		slices.SortStableFunc(report.Containers, worstLocalityFirst)
		view.nodes = append(view.nodes, topNode{answer.Node, report})
	}
	return view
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

// watchTop redraws the terminal until ctx ends or the user quits.
func watchTop(ctx context.Context, interval time.Duration, ask func(context.Context) topView) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	view := ask(ctx)
	if len(view.nodes) == 0 {
		return errors.Join(view.failures...)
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
		for i, line := range view.screen(cmp.Or(width, 80), cmp.Or(height, 24)) {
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
			view = ask(ctx)
		}
	}
	return nil
}
