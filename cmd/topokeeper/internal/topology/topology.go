// Package topology draws one node, or gives a row to each of several.
package topology

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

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
}

func nodeOf(status *query.Status) node {
	return node{status.Ledger, status.DRADevices, status.Ledger.Largest(), status.Denied}
}

// Run prints the nodes that answer, and returns an error for the others.
func Run(cmd *cobra.Command, source *nodes.Source, format *output.Format) error {
	answers, err := source.Statuses(cmd.Context())
	if err != nil {
		return err
	}
	statuses, failures := nodes.Answered(answers)
	if len(statuses) == 0 {
		return failures
	}
	source.WarnIfStale(statuses)
	var all []node
	for _, status := range statuses {
		all = append(all, nodeOf(status))
	}
	return errors.Join(failures, show(cmd.OutOrStdout(), format, all, len(answers) > 1))
}

func show(w io.Writer, format *output.Format, all []node, asTable bool) error {
	return format.Print(w, all, func() error {
		if asTable {
			return format.Table(w, rows(all, format.Wide))
		}
		colour := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		_, err := io.WriteString(w, picture.Draw(all[0].Ledger, all[0].DRADevices, all[0].Denied, colour))
		return err
	})
}
