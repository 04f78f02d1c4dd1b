//go:build integration && linux

package release

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/topokeeper/topokeeper/plugin"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/webhook"
	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

var (
	typeLine   = regexp.MustCompile(`(?m)^# TYPE (topokeeper_\w+) (\w+)$`)
	seriesLine = regexp.MustCompile(`(?m)^(topokeeper_\w+)\{(.*)\}`)
	labelName  = regexp.MustCompile(`(\w+)="`)
	// descriptor matches a prometheus.Desc, whose fields can be read only from its String.
	descriptor = regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*?)\}`)
)

func testMetrics(t *testing.T, a *agent, api *apiserver.Server) {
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
	for _, desc := range describeMetrics(t, a, api) {
		match := descriptor.FindStringSubmatch(desc.String())
		today.Insert(match[1])
		for label := range strings.FieldsFuncSeq(match[2], func(r rune) bool { return r == ',' }) {
			today.Insert(match[1] + " has the label " + label)
		}
	}
	requireReleased(t, "metrics.txt", today)
}

// describeMetrics returns what the agent and the webhook register. A scrape lacks each metric that
// has no series yet, such as those of eBPF and of faults.
func describeMetrics(t *testing.T, a *agent, api *apiserver.Server) (descs []*prometheus.Desc) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	registry, quiet := prometheus.NewRegistry(), slog.New(slog.DiscardHandler)
	engine, err := policies.Start(ctx, policies.Options{Metrics: registry, Logger: quiet})
	must(t, err)
	defer engine.Close()
	log := policies.OpenLog(policies.LogOptions{Dir: t.TempDir(), Metrics: registry, Logger: quiet})
	defer log.Close()
	webhook.Handler(webhook.Options{Engine: engine, Log: log, Metrics: registry})
	_, err = plugin.New(ctx, plugin.Options{
		Node: nodeName, Cluster: api.Config, Sysfs: a.Path("sys"), PodResourcesSocket: a.Kubelet.Socket, Engine: engine, Log: log, Metrics: registry,
	})
	must(t, err)

	described := make(chan *prometheus.Desc)
	go func() {
		registry.Describe(described)
		close(described)
	}()
	for desc := range described {
		descs = append(descs, desc)
	}
	return descs
}
