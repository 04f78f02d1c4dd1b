// Package topology draws one node, or gives a row to each of several.
package topology

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/picture"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// node is what is printed of a node as JSON.
type node struct {
	*nrt.Ledger
	DRADevices []input.Device `json:"draDevices,omitempty"`
	// Largest has an entry for each zone.
	Largest []map[string]int64 `json:"largestPod,omitempty"`
	Denied  []query.Denial     `json:"denied,omitempty"`
	// Recorded is set with --time. It is when the agent last recorded the node before that time.
	Recorded time.Time `json:"recorded,omitzero"`
}

func nodeOf(status *query.Status) node {
	return node{Ledger: status.Ledger, DRADevices: status.DRADevices, Largest: status.Ledger.Largest(), Denied: status.Denied}
}

// report has the nodes that are known, and an error for each of the others.
type report struct {
	nodes    []node
	failures []error
	// fromRooms says that some node's holders are not known, so it cannot be drawn.
	fromRooms bool
}

func (r *report) fail(node string, err error) {
	r.failures = append(r.failures, fmt.Errorf("%s: %w", node, err))
}

// Run prints the chosen nodes as they are now, or as they were at a time that is not empty.
// It returns an error for the nodes that it cannot show.
func Run(cmd *cobra.Command, source *nodes.Source, format *output.Format, at string) error {
	var r report
	var err error
	switch source.FallBack(); {
	case at != "":
		r, err = fromLogs(cmd.Context(), source, at)
	case format.Name == "table" && !source.OnNode() && len(source.Selection.Nodes) != 1:
		r, err = fromRooms(cmd.Context(), source)
	default:
		r, err = fromAgents(cmd.Context(), source)
	}
	if err == nil && len(r.nodes) > 0 {
		err = format.Print(cmd.OutOrStdout(), r.nodes, func() error { return r.print(cmd.OutOrStdout(), format) })
	}
	return errors.Join(append(r.failures, err)...)
}

// fromAgents gives who holds what, which the picture and JSON need.
func fromAgents(ctx context.Context, source *nodes.Source) (r report, _ error) {
	answers, err := source.Statuses(ctx)
	for _, answer := range answers {
		if answer.Err != nil {
			r.fail(answer.Node, answer.Err)
			continue
		}
		source.WarnIfStale([]*query.Status{&answer.Value})
		r.nodes = append(r.nodes, nodeOf(&answer.Value))
	}
	return r, err
}

// fromRooms gives enough for the table. If there turns out to be one node, it is drawn.
func fromRooms(ctx context.Context, source *nodes.Source) (r report, _ error) {
	f, err := fleet.Rooms(ctx, source)
	if err != nil {
		return r, err
	}
	if len(f.Nodes) == 1 {
		f.Ask(ctx, func(fleet.Node) bool { return true })
	}
	for _, note := range f.Notes() {
		source.Warn(note)
	}
	if f.NoAgent != nil {
		source.Warn("Only the node's agent can draw it: " + f.NoAgent.Error())
	}
	for _, n := range f.Nodes {
		switch {
		case n.Err != nil:
			r.fail(n.Name, n.Err)
		case n.Status != nil:
			source.WarnIfStale([]*query.Status{n.Status})
			r.nodes = append(r.nodes, nodeOf(n.Status))
		default:
			r.nodes, r.fromRooms = append(r.nodes, node{Ledger: n.Ledger(), Largest: n.Largest()}), true
		}
	}
	return r, nil
}

func (r *report) print(w io.Writer, format *output.Format) error {
	if len(r.nodes)+len(r.failures) > 1 || r.fromRooms {
		return format.Table(w, rows(r.nodes, format.Wide))
	}
	n := r.nodes[0]
	colour := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	drawn := picture.Draw(n.Ledger, n.DRADevices, n.Denied, colour)
	if !n.Recorded.IsZero() {
		drawn = "As recorded at " + n.Recorded.UTC().Format(time.RFC3339) + ":\n" + drawn
	}
	_, err := io.WriteString(w, drawn)
	return err
}
