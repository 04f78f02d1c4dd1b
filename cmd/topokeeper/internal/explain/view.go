package explain

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/nrt"
)

type page struct {
	output.Prose
	format *output.Format
}

func printAll(w io.Writer, format *output.Format, explanations []explanation) error {
	p := page{format: format}
	for i, e := range explanations {
		if i > 0 {
			p.Line("")
		}
		subject := e.Pod
		if e.Rejection != nil {
			p.rejection(e.Pod, e.Rejection)
			subject = "As the node is now, " + e.Pod
		}
		several := e.Wanted > 1 || e.Wanted == 1 && e.Placed > 0
		switch {
		case several:
			p.count(e)
		case e.Wanted == 0 && e.Placed > 0:
			p.Line("%s has no pod left to place: %d placed. For one more:", e.Pod, e.Placed)
		case e.Wanted == 0:
			p.Line("%s has no pod to place. If it had one:", e.Pod)
		}
		switch {
		case len(e.Nodes) > 1:
			p.manyNodes(e, several)
		case several && e.Fitting > 0:
			p.severalOnOneNode(e.Nodes[0])
		default:
			p.oneNode(subject, e.Nodes[0])
		}
		p.notes(e.Notes)
	}
	_, err := p.WriteTo(w)
	return err
}

func (p *page) notes(notes []string) {
	for _, note := range notes {
		p.Line("Note: %s.", note)
	}
}

func (p *page) table(rows [][]string) {
	p.Line("")
	_ = p.format.Table(p, rows) // A buffer takes every write.
}

func (p *page) rejection(pod string, r *rejection) {
	if r.Recorded == nil {
		p.Line("%s was rejected by %s with %s. No explanation from that moment was found.", pod, r.Node, r.Reason)
	} else {
		p.Line("%s was rejected by %s with %s at %s.", pod, r.Node, r.Reason, r.Time.UTC().Format(time.RFC3339))
		p.causes(*r.Recorded)
		p.remedies(*r.Recorded)
	}
	if r.Recorded == nil || r.Recorded.Verdict != nrt.DoesNotFit {
		p.Line("The kubelet said: %s", r.Message)
	}
	p.Line("")
}

func (p *page) count(e explanation) {
	bound, which, doubt := "", "pods", ""
	if e.AtMost && e.Fitting > 0 {
		bound = "at most "
	}
	if e.Fitting < e.Wanted && slices.ContainsFunc(e.Nodes, nodeFit.undecided) {
		doubt = ", not counting any for which there is no telling"
	}
	if e.Placed > 0 {
		which = fmt.Sprintf("more pods, beside the %d placed,", e.Placed)
	}
	p.Line("%s: %s%d of %d %s fit%s.", e.Pod, bound, e.Fitting, e.Wanted, which, doubt)
}

func (p *page) severalOnOneNode(fit nodeFit) {
	p.Line("They go to %s: %s.", fit.Node, fleet.ByZone(fit.Zones))
	if fit.Next != nil {
		p.Line("")
		p.verdict("The next pod", *fit.Next)
		p.causes(*fit.Next)
	}
	p.kubelet(fit)
}

func (p *page) oneNode(subject string, fit nodeFit) {
	switch {
	case fit.DeniedBy != nil:
		p.Line("%s is admitted on %s, but denied by %s.", subject, fit.Node, strings.Join(fit.DeniedBy, ", "))
		p.Line("It cannot start, and keeps what it holds. For the rules' messages, see topokeeper decisions.")
	case fit.Admitted:
		p.Line("%s is already admitted on %s.", subject, fit.Node)
	default:
		p.verdict(subject, fit.Fit)
	}
	if p.causes(fit.Fit); !fit.RuledOut {
		p.remedies(fit.Fit)
	}
	if len(fit.Placements) > 0 {
		rows := [][]string{{"CONTAINER", "ZONES"}}
		for _, placed := range fit.Placements {
			rows = append(rows, []string{placed.Container, placedIn(placed, fit.Admitted)})
		}
		p.table(rows)
	}
	p.kubelet(fit)
}

func (p *page) verdict(subject string, fit nrt.Fit) {
	switch {
	case fit.Verdict == nrt.CannotTell:
		p.Line("%s: cannot tell on %s.", subject, fit.Node)
	case fit.Reason != "":
		p.Line("%s does not fit on %s: the kubelet would say %s.", subject, fit.Node, fit.Reason)
	default:
		p.Line("%s %s on %s.", subject, fit.Verdict, fit.Node)
	}
}

func (p *page) kubelet(fit nodeFit) {
	p.Line("")
	p.Line("Kubelet: %s.", fit.Kubelet)
	p.notes(fit.Notes)
}

func placedIn(placed nrt.Placement, admitted bool) string {
	zones := cmp.Or(strings.Join(placed.Zones, "+"), "any")
	if placed.Pinned && !placed.Aligned && !admitted {
		zones += " (alignment is not guaranteed)"
	}
	return zones
}

func (p *page) causes(fit nrt.Fit) {
	if fit.Why != "" {
		p.Line("%s%s.", strings.ToUpper(fit.Why[:1]), fit.Why[1:])
	}
	if len(fit.Shortages) == 0 {
		return
	}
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
	p.table(rows)
	for i, obstacle := range obstacles {
		p.Line("[%d] Ruled out: %s.", i+1, obstacle)
	}
}

func (p *page) remedies(fit nrt.Fit) {
	if fit.Verdict != nrt.DoesNotFit {
		return
	}
	p.Line("")
	lead := "To fit,"
	for _, remedy := range fit.Remedies() {
		p.Line("%7s %s", lead, remedy)
		lead = "or"
	}
	if len(fit.Remedies()) == 0 {
		p.Line("Neither a smaller request nor moving pods was found to make it fit.")
	}
}

// manyNodes leaves out the nodes that are ruled out, unless the table is wide.
func (p *page) manyNodes(e explanation, several bool) {
	rows := [][]string{{"NODE", "VERDICT", "DETAIL"}}
	if several {
		rows[0] = []string{"NODE", "PODS", "VERDICT", "DETAIL"}
	}
	if p.format.Wide {
		rows[0] = append(rows[0], "KUBELET")
	}
	fitting, ruledOut := 0, 0
	var notes fleet.Remarks
	for _, fit := range e.Nodes {
		if fit.Verdict == nrt.Fits {
			fitting++
		}
		if notes.Add(fit.Node, fit.Notes...); fit.RuledOut && !p.format.Wide {
			ruledOut++
			continue
		}
		row := []string{fit.Node, string(fit.Verdict), detail(fit, several)}
		if several {
			row = slices.Insert(row, 1, strconv.Itoa(fit.Pods))
		}
		if p.format.Wide {
			row = append(row, cmp.Or(fit.Kubelet, "-"))
		}
		rows = append(rows, row)
	}
	if !several {
		p.Line("%s fits on %d of %d nodes. For the figures of one, add --node.", e.Pod, fitting, len(e.Nodes))
	}
	if len(rows) > 1 {
		p.table(rows)
	}
	lines := notes.Lines(len(e.Nodes) - ruledOut)
	if ruledOut > 0 {
		lines = append(lines, fmt.Sprintf("its node selector, node affinity or tolerations rule out %d of the %d nodes", ruledOut, len(e.Nodes)))
	}
	if len(lines)+len(e.Notes) > 0 {
		p.Line("")
	}
	p.notes(lines)
}

func detail(fit nodeFit, several bool) string {
	var parts []string
	switch {
	case fit.DeniedBy != nil:
		parts = []string{"denied by " + strings.Join(fit.DeniedBy, ", ")}
	case fit.Admitted && fit.Placements == nil:
		parts = []string{"already admitted"}
	case several && fit.Pods > 0:
		if parts = []string{fleet.ByZone(fit.Zones)}; fit.Next != nil {
			parts = append(parts, "then "+fit.Next.Why)
		}
	case fit.Verdict == nrt.Fits:
		for _, placed := range fit.Placements {
			parts = append(parts, placed.Container+" in "+placedIn(placed, fit.Admitted))
		}
	default:
		if parts = []string{fit.Why}; fit.Remedies() != nil {
			parts = append(parts, strings.Join(fit.Remedies(), ", or "))
		}
	}
	return strings.Join(parts, "; ")
}
