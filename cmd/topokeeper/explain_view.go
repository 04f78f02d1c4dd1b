package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/nrt"
)

// prose collects paragraphs and tables that may hold users' text.
type prose struct{ bytes.Buffer }

func (p *prose) line(format string, args ...any) {
	p.WriteString(text.Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *prose) table(rows [][]string) {
	_ = printTable(p, rows) // A buffer takes every write.
}

func printExplanations(w io.Writer, explanations []explanation) error {
	var p prose
	for i, e := range explanations {
		if i > 0 {
			p.line("")
		}
		now := ""
		if r := e.Rejection; r != nil {
			now = "As the node is now, "
			if r.Recorded == nil {
				p.line("%s was rejected by %s with %s. No explanation from that moment was found.", e.Pod, r.Node, r.Reason)
			} else {
				p.line("%s was rejected by %s with %s at %s.", e.Pod, r.Node, r.Reason, r.Time.UTC().Format(time.RFC3339))
				p.causes(*r.Recorded)
			}
			p.line("")
		}
		if len(e.Nodes) == 1 {
			p.oneNode(now+e.Pod, e.Nodes[0])
		} else {
			p.manyNodes(e)
		}
	}
	_, err := p.WriteTo(w)
	return err
}

func (p *prose) oneNode(pod string, fit nodeFit) {
	switch {
	case fit.Admitted:
		p.line("%s is already admitted on %s.", pod, fit.Node)
	case fit.Verdict == nrt.CannotTell:
		p.line("%s: cannot tell on %s.", pod, fit.Node)
	case fit.Reason != "":
		p.line("%s does not fit on %s: the kubelet would say %s.", pod, fit.Node, fit.Reason)
	default:
		p.line("%s %s on %s.", pod, fit.Verdict, fit.Node)
	}
	p.causes(fit.Fit)
	if len(fit.Placements) > 0 {
		rows := [][]string{{"CONTAINER", "ZONES"}}
		for _, placed := range fit.Placements {
			rows = append(rows, []string{placed.Container, placedIn(placed, fit.Admitted)})
		}
		p.line("")
		p.table(rows)
	}
	p.line("")
	p.line("Kubelet: %s.", fit.Kubelet)
	for _, note := range fit.Notes {
		p.line("Note: %s.", note)
	}
}

func placedIn(placed nrt.Placement, admitted bool) string {
	zones := cmp.Or(strings.Join(placed.Zones, "+"), "any")
	if placed.Pinned && !placed.Aligned && !admitted {
		zones += " (alignment is not guaranteed)"
	}
	return zones
}

func (p *prose) causes(fit nrt.Fit) {
	if fit.Why != "" {
		p.line("%s%s.", strings.ToUpper(fit.Why[:1]), fit.Why[1:])
	}
	if len(fit.Shortages) > 0 {
		rows := [][]string{{"ZONE", "RESOURCE", "WANTED", "FREE", "SHORT", "HELD BY"}}
		var obstacles []string
		for _, s := range fit.Shortages {
			zones, short := cmp.Or(strings.Join(s.Zones, "+"), "whole node"), nrt.Readable(s.Short)
			if s.Obstacle != "" {
				if !slices.Contains(obstacles, s.Obstacle) {
					obstacles = append(obstacles, s.Obstacle)
				}
				short += fmt.Sprintf(" [%d]", slices.Index(obstacles, s.Obstacle)+1)
			}
			rows = append(rows, []string{zones, s.Resource, nrt.Readable(s.Wanted), nrt.Readable(s.Free), short, cmp.Or(s.HeldBy(), "-")})
		}
		p.line("")
		p.table(rows)
		for i, obstacle := range obstacles {
			p.line("[%d] Ruled out: %s.", i+1, obstacle)
		}
	}
	if fit.Verdict != nrt.DoesNotFit {
		return
	}
	p.line("")
	lead := "To fit,"
	for _, remedy := range fit.Remedies() {
		p.line("%7s %s", lead, remedy)
		lead = "or"
	}
	if len(fit.Remedies()) == 0 {
		p.line("Neither a smaller request nor moving pods was found to make it fit.")
	}
}

func (p *prose) manyNodes(e explanation) {
	rows := [][]string{{"NODE", "VERDICT", "DETAIL"}}
	fitting := 0
	for _, fit := range e.Nodes {
		details := []string{fit.Why}
		if fit.Verdict == nrt.Fits {
			fitting++
			details = nil
			for _, placed := range fit.Placements {
				details = append(details, placed.Container+" in "+placedIn(placed, fit.Admitted))
			}
		} else if remedies := fit.Remedies(); remedies != nil {
			details = append(details, strings.Join(remedies, ", or "))
		}
		rows = append(rows, []string{fit.Node, string(fit.Verdict), strings.Join(details, "; ")})
	}
	p.line("%s fits on %d of %d nodes. For the figures of one, add --node.", e.Pod, fitting, len(e.Nodes))
	p.line("")
	p.table(rows)
}
