package doctor

import (
	"cmp"
	"io"
	"strings"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

// printDiagnosis says each thing once, however many nodes it holds for, with the problems last.
func printDiagnosis(w io.Writer, format *output.Format, findings []Finding) error {
	details := map[string]map[string]bool{}
	for _, f := range findings {
		if f.Status == OK {
			if details[f.Check] == nil {
				details[f.Check] = map[string]bool{}
			}
			details[f.Check][f.Detail] = true
		}
	}
	var distinct []Finding
	places := map[Finding][]string{}
	for _, f := range findings {
		place := cmp.Or(f.Node, "cluster")
		if f.Node = ""; f.Status == OK && len(details[f.Check]) > 3 && !format.Wide {
			f.Detail = "the details differ; choose a node with --node"
		}
		if places[f] == nil {
			distinct = append(distinct, f)
		}
		places[f] = append(places[f], place)
	}
	shown := 2
	if format.Wide {
		shown = len(findings)
	}
	var p output.Prose
	rows := [][]string{{"STATUS", "CHECK", "WHERE", "DETAIL"}}
	counts := map[Status]int{}
	for _, status := range []Status{OK, Skipped, Warning, Problem} {
		for _, f := range distinct {
			if f.Status != status {
				continue
			}
			counts[status]++
			row := []string{string(status), f.Check, output.Some(places[f], shown)}
			for line := range strings.SplitSeq(f.Detail, "\n") {
				rows, row = append(rows, append(row, line)), make([]string, 3)
			}
			if f.Fix != "" {
				rows = append(rows, append(row, "fix: "+f.Fix))
			}
		}
	}
	_ = format.Table(&p, rows) // A buffer takes every write.
	p.Line("")
	p.Line("Problems: %d. Warnings: %d. Skipped: %d.", counts[Problem], counts[Warning], counts[Skipped])
	_, err := p.WriteTo(w)
	return err
}
