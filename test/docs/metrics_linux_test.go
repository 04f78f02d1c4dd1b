package docs

import (
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/test/catalog"
)

const metricsIntroduction = `# Metrics

The agent, the webhook and the guard each serve ` + "`/metrics`" + ` on port 8080, with Go's and the process's own metrics beside those below.
[Dashboard and alerts](monitoring.md) says how to scrape them.

A name that ends in ` + "`_total`" + ` is a counter, one that ends in ` + "`_duration_seconds`" + ` is a histogram, and the rest are gauges.
Each process also has ` + "`topokeeper_build_info`" + `, which is 1 and has the label ` + "`version`" + `.
`

func TestMetricsPageIsCurrent(t *testing.T) {
	metrics, err := catalog.Metrics(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	sections := []struct {
		title, source string
		prefixes      []string
		rows          string
	}{
		{title: "The agent", source: "agent"},
		{title: "Zones", source: "agent", prefixes: []string{"zone_", "largest_pod", "resource_", "rejected_"}},
		{title: "Locality", source: "agent", prefixes: []string{"container_", "ebpf_"}},
		{title: "Policies, in every process", source: "all"},
		{title: "The decision log, in every process", source: "all", prefixes: []string{"decision_log_"}},
		{title: "The guard", source: "guard"},
		{title: "The webhook", source: "webhook"},
	}
	for _, metric := range metrics {
		// A source's first section takes what no later one does.
		chosen := -1
		for i, section := range sections {
			matches := chosen < 0
			for _, prefix := range section.prefixes {
				matches = matches || strings.HasPrefix(metric.Name, "topokeeper_"+prefix)
			}
			if matches && section.source == metric.Source {
				chosen = i
			}
		}
		sections[chosen].rows += tableRow(code(metric.Name), code(metric.Labels...), metric.Help)
	}
	page := metricsIntroduction
	for _, section := range sections {
		page += "\n## " + section.title + "\n\n| Metric | Labels | Meaning |\n|---|---|---|\n" + section.rows
	}
	requireCurrent(t, "docs/metrics.md", page)
}
