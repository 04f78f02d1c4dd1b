// Package doctor finds what would keep NUMA scheduling from working on a node or in a cluster.
// What cannot be checked is reported as skipped, never as well.
package doctor

// Status is how a check came out.
type Status string

// The statuses. A Warning limits what works; a Problem breaks it.
const (
	OK      Status = "ok"
	Skipped Status = "skipped"
	Warning Status = "warning"
	Problem Status = "problem"
)

// Finding is the result of one check.
type Finding struct {
	// Node is empty for the cluster.
	Node   string `json:"node,omitempty"`
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is given for every problem and warning.
	Fix string `json:"fix,omitempty"`
}

type report struct {
	node     string
	findings []Finding
}

func (r *report) add(status Status, check, detail, fix string) {
	r.findings = append(r.findings, Finding{r.node, check, status, detail, fix})
}

func (r *report) ok(check, detail string)      { r.add(OK, check, detail, "") }
func (r *report) skipped(check, detail string) { r.add(Skipped, check, detail, "") }
