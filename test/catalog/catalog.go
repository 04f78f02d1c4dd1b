//go:build linux

// Package catalog lists the metrics that the product registers. A scrape would not do, as it lacks each
// metric that has no series yet, such as those of eBPF and of faults.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/internal/guard"
	"github.com/topokeeper/topokeeper/plugin"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/webhook"
	"github.com/topokeeper/topokeeper/test/sim"
)

// A Metric is one name with all its series.
type Metric struct {
	// Source is the process that serves it: "agent", "webhook", "guard" or "all".
	Source     string
	Name, Help string
	Labels     []string
}

// descriptor matches a prometheus.Desc, whose fields can be read only from its String.
var descriptor = regexp.MustCompile(`fqName: "(\w+)", help: ("(?:[^"\\]|\\.)*").*variableLabels: \{(.*?)\}`)

// Metrics returns them by name. It lacks topokeeper_build_info, which the command registers.
func Metrics(ctx context.Context) (metrics []Metric, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	node, err := sim.Start(sim.TwoSockets)
	if err != nil {
		return nil, err
	}
	defer node.Close()

	quiet := slog.New(slog.DiscardHandler)
	sources := map[string]*prometheus.Registry{}
	for _, source := range []string{"all", "agent", "webhook", "guard"} {
		sources[source] = prometheus.NewRegistry()
	}
	engine, err := policies.Start(ctx, policies.Options{Metrics: sources["all"], Logger: quiet})
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	log := decisionlog.Open(decisionlog.Options{Dir: node.Path("state"), Metrics: sources["all"], Logger: quiet})
	defer log.Close()
	webhook.Handler(webhook.Options{Engine: engine, Log: log, Metrics: sources["webhook"]})
	_, agentErr := plugin.New(ctx, plugin.Options{
		Node: "worker", Sysfs: node.Path("sys"), PodResourcesSocket: node.Kubelet.Socket, Engine: engine, Log: log, Metrics: sources["agent"],
	})
	_, guardErr := guard.New(guard.Options{Cluster: &rest.Config{}, Engine: engine, Log: log, Logger: quiet, Metrics: sources["guard"]})
	if err := cmp.Or(agentErr, guardErr); err != nil {
		return nil, err
	}

	for source, registry := range sources {
		for _, desc := range describe(registry) {
			match := descriptor.FindStringSubmatch(desc.String())
			if match == nil {
				return nil, fmt.Errorf("cannot read %s", desc)
			}
			help, _ := strconv.Unquote(match[2]) // The pattern admits only a quoted string.
			metrics = append(metrics, Metric{source, match[1], help, strings.Fields(strings.ReplaceAll(match[3], ",", " "))})
		}
	}
	slices.SortFunc(metrics, func(a, b Metric) int { return strings.Compare(a.Name, b.Name) })
	return metrics, nil
}

func describe(registry *prometheus.Registry) (descs []*prometheus.Desc) {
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
