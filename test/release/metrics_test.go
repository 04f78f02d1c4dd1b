//go:build integration && linux

package release

import (
	"regexp"
	"testing"

	"github.com/topokeeper/topokeeper/test/catalog"
	"github.com/topokeeper/topokeeper/test/process"
)

var (
	typeLine   = regexp.MustCompile(`(?m)^# TYPE (topokeeper_\w+) (\w+)$`)
	seriesLine = regexp.MustCompile(`(?m)^(topokeeper_\w+)\{(.*)\}`)
	labelName  = regexp.MustCompile(`(\w+)="`)
)

func testMetrics(t *testing.T, a *agent) {
	page, err := process.Get(t.Context(), a.address, "/metrics")
	must(t, err)
	today := facts{}
	for _, match := range typeLine.FindAllStringSubmatch(page, -1) {
		today.Insert(match[1], match[1]+" is a "+match[2])
	}
	for _, match := range seriesLine.FindAllStringSubmatch(page, -1) {
		for _, label := range labelName.FindAllStringSubmatch(match[2], -1) {
			today.Insert(match[1] + " has the label " + label[1])
		}
	}
	registered, err := catalog.Metrics(t.Context())
	must(t, err)
	for _, metric := range registered {
		today.Insert(metric.Name)
		for _, label := range metric.Labels {
			today.Insert(metric.Name + " has the label " + label)
		}
	}
	requireReleased(t, "metrics.txt", today)
}
