package output

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/topokeeper/topokeeper/internal/text"
)

// Table aligns the cells of rows, which may hold users' text.
func Table(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Printable(cell)
		}
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

// Table prints a command's main table. The first row is the header, which --no-headers leaves out.
func (f *Format) Table(w io.Writer, rows [][]string) error {
	if f.NoHeaders {
		rows = rows[1:]
	}
	return Table(w, rows)
}

// Prose collects lines and tables that may hold users' text.
type Prose struct{ bytes.Buffer }

// Line adds a line.
func (p *Prose) Line(format string, args ...any) {
	p.WriteString(text.Printable(fmt.Sprintf(format, args...)) + "\n")
}

// Table adds a table.
func (p *Prose) Table(rows [][]string) {
	_ = Table(p, rows) // A buffer takes every write.
}

// Some lists the first few names and counts the rest.
func Some(names []string, few int) string {
	if len(names) <= few+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
