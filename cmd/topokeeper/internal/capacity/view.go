package capacity

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

// print gives the table and, unless --no-headers asks for rows alone, the sums and notes.
func (r report) print(w io.Writer, format *output.Format) error {
	rows := [][]string{{"NODE", "FIT", "SCHEDULER", "STRANDED"}}
	if format.Wide {
		rows[0] = append(rows[0], "ZONES", "WHY NO MORE")
	}
	for _, n := range r.Nodes {
		row := []string{n.Node, strconv.Itoa(n.Pods), "-", cmp.Or(spell(n.Stranded), "-")}
		if n.Scheduler != nil {
			row[2] = strconv.Itoa(*n.Scheduler)
		}
		if n.Undecided {
			row[1], row[3] = row[1]+"+", "cannot tell: "+n.Why
		}
		if format.Wide {
			row = append(row, cmp.Or(fleet.ByZone(n.Zones), "-"), n.Why)
		}
		rows = append(rows, row)
	}
	if err := format.Table(w, rows); err != nil || format.NoHeaders {
		return err
	}

	var p output.Prose
	p.Line("")
	p.Line("%s", r.headline())
	if len(r.Stranded) > 0 {
		p.Line("Stranded: %s.", spell(r.Stranded))
	}
	for _, note := range r.Notes {
		p.Line("Note: %s.", note)
	}
	_, err := p.WriteTo(w)
	return err
}

func (r report) headline() string {
	line := fmt.Sprintf("%d more such pods fit.", r.Total)
	if r.Total == 1 {
		line = "1 more such pod fits."
	}
	if r.AtMost {
		line = "At most " + line
	}
	if r.Scheduler != nil {
		line += fmt.Sprintf(" The scheduler, which sees only totals, would count %d.", *r.Scheduler)
	}
	if r.Undecided > 0 {
		line += fmt.Sprintf(" There is no telling how many more fit on %d of the %d nodes.", r.Undecided, len(r.Nodes))
	}
	return line
}

func spell(strands []strand) string {
	var parts []string
	for _, s := range strands {
		cause := "by " + strings.Join(s.By, " and ")
		if slices.Equal(s.By, []string{s.Resource}) {
			cause = "too few together"
		}
		parts = append(parts, fmt.Sprintf("%d %s (%s)", s.Amount, s.Resource, cause))
	}
	return strings.Join(parts, ", ")
}
