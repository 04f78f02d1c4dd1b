//go:build linux

package plugin

import (
	"io"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	passSeconds, writeSeconds, admissionSeconds prometheus.Histogram
	excludeEvaluations, panics                  prometheus.Counter
	writes                                      *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	seconds := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.000125, 4, 9)})
	}
	m := &metrics{
		passSeconds:      seconds("topokeeper_snapshot_duration_seconds", "Time to read the sources and build a snapshot."),
		writeSeconds:     seconds("topokeeper_publish_duration_seconds", "Time of each write of the NodeResourceTopology."),
		admissionSeconds: seconds("topokeeper_admission_duration_seconds", "Time that the runtime waited in CreateContainer."),
		excludeEvaluations: with.NewCounter(prometheus.CounterOpts{
			Name: "topokeeper_exclude_evaluations_total", Help: "Evaluations of the exclude rules.",
		}),
		panics: with.NewCounter(prometheus.CounterOpts{
			Name: "topokeeper_nri_panics_total", Help: "NRI handlers that panicked and let the request go ahead.",
		}),
		writes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "topokeeper_publish_writes_total", Help: "Writes of the NodeResourceTopology, by result: ok or error.",
		}, []string{"result"}),
	}
	m.writes.WithLabelValues("ok")
	m.writes.WithLabelValues("error")
	return m
}

func (m *metrics) wrote(took time.Duration, err error) {
	m.writeSeconds.Observe(took.Seconds())
	if err != nil {
		m.writes.WithLabelValues("error").Inc()
	} else {
		m.writes.WithLabelValues("ok").Inc()
	}
}

// WriteMetrics writes the containers' series in Prometheus's text format. See [Options.TextMetrics].
// A full node has thousands, and they cost several times as much when they go through a registry.
func (a *Agent) WriteMetrics(w io.Writer) error { return a.locality.WriteMetrics(w) }

// collector reports on the agent's last snapshot when it is scraped.
type collector struct{ *Agent }

var (
	zoneLabels      = []string{"zone", "resource"}
	readyDesc       = prometheus.NewDesc("topokeeper_ready", "1 if /readyz passes: the object is current and the policy is in force.", nil, nil)
	inChargeDesc    = prometheus.NewDesc("topokeeper_in_charge", "1 if this agent publishes and evicts. It is 0 in a successor until its predecessor has left.", nil, nil)
	sourceDesc      = prometheus.NewDesc("topokeeper_source_up", "1 if a source works. One that is turned off has no series.", []string{"source"}, nil)
	containersDesc  = prometheus.NewDesc("topokeeper_containers", "Running containers that the agent knows of.", nil, nil)
	excludedDesc    = prometheus.NewDesc("topokeeper_resource_excluded", "1 for each resource that is left out of the object.", []string{"resource"}, nil)
	capacityDesc    = prometheus.NewDesc("topokeeper_zone_capacity", "CPUs, devices or bytes that a zone has.", zoneLabels, nil)
	allocatableDesc = prometheus.NewDesc("topokeeper_zone_allocatable", "CPUs, devices or bytes of a zone that pods can have.", zoneLabels, nil)
	availableDesc   = prometheus.NewDesc("topokeeper_zone_available", "CPUs, devices or bytes of a zone that no pod holds.", zoneLabels, nil)
)

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{readyDesc, inChargeDesc, sourceDesc, containersDesc, excludedDesc, capacityDesc, allocatableDesc, availableDesc} {
		out <- desc
	}
}

func (a collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		// A label that is not valid text costs its own series, and not the scrape.
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...); err == nil {
			out <- metric
		}
	}
	oneIf := map[bool]int64{true: 1}
	gauge(readyDesc, oneIf[a.Ready() == nil])
	gauge(inChargeDesc, oneIf[a.handover.inCharge.Load()])
	gauge(containersDesc, int64(len(a.containers.List())))
	for _, source := range a.allSources() {
		if !source.Off {
			gauge(sourceDesc, oneIf[source.OK], source.Name)
		}
	}
	s := a.current.Load()
	for _, name := range s.excluded.Resources {
		gauge(excludedDesc, 1, name)
	}
	if !s.Known {
		return
	}
	for _, zone := range s.Ledger.Zones {
		for name, amount := range zone.Resources {
			gauge(capacityDesc, amount.Capacity, zone.Name, name)
			gauge(allocatableDesc, amount.Allocatable, zone.Name, name)
			gauge(availableDesc, amount.Available, zone.Name, name)
		}
	}
}
