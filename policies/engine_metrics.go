package policies

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// engineMetrics is one collector, whose gauges are read from the engine at each scrape.
type engineMetrics struct {
	engine                              *Engine
	reloads, decisions, findings, voids *prometheus.CounterVec
	duration                            *prometheus.HistogramVec
	exportsDropped                      prometheus.Counter
	info, ok, suspended                 *prometheus.Desc
}

func newEngineMetrics(e *Engine) *engineMetrics {
	const prefix = "topokeeper_policy_"
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	m := &engineMetrics{
		engine:    e,
		reloads:   counter("reloads_total", "Attempts to load a set of rules.", "result"),
		decisions: counter("decisions_total", "Decisions, by their strongest action.", "at", "action"),
		findings:  counter("findings_total", "Messages of rules.", "at", "rule", "action"),
		voids:     counter("voids_total", "Times that a rule gave no answer.", "rule", "cause"),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    prefix + "decision_duration_seconds",
			Help:    "Time taken to run the rules on one input.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 13),
		}, []string{"at"}),
		exportsDropped: prometheus.NewCounter(prometheus.CounterOpts{
			Name: prefix + "exports_dropped_total",
			Help: "Events that never reached OPA's decision-log plugin.",
		}),
		info:      prometheus.NewDesc(prefix+"info", "The revision of the rules in force.", []string{"revision"}, nil),
		ok:        prometheus.NewDesc(prefix+"last_reload_successful", "Whether the newest set of rules is the one in force.", nil, nil),
		suspended: prometheus.NewDesc(prefix+"rule_suspended", "Present while a rule is suspended for overrunning.", []string{"rule"}, nil),
	}
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	return m
}

func (m *engineMetrics) register(registerer prometheus.Registerer) error {
	if registerer == nil {
		return nil
	}
	return registerer.Register(m)
}

func (m *engineMetrics) parts() []prometheus.Collector {
	return []prometheus.Collector{m.reloads, m.decisions, m.findings, m.voids, m.duration, m.exportsDropped}
}

func (m *engineMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, part := range m.parts() {
		part.Describe(out)
	}
	for _, desc := range []*prometheus.Desc{m.info, m.ok, m.suspended} {
		out <- desc
	}
}

func (m *engineMetrics) Collect(out chan<- prometheus.Metric) {
	for _, part := range m.parts() {
		part.Collect(out)
	}
	state, ok := m.engine.State(), 0.0
	if state.Err == nil {
		ok = 1
	}
	out <- prometheus.MustNewConstMetric(m.info, prometheus.GaugeValue, 1, state.Revision)
	out <- prometheus.MustNewConstMetric(m.ok, prometheus.GaugeValue, ok)
	for _, id := range m.engine.Suspended() {
		out <- prometheus.MustNewConstMetric(m.suspended, prometheus.GaugeValue, 1, id)
	}
}

func (m *engineMetrics) decided(at Point, result Result, took time.Duration) {
	m.decisions.WithLabelValues(string(at), string(result.Action)).Inc()
	m.duration.WithLabelValues(string(at)).Observe(took.Seconds())
	for _, finding := range result.Findings {
		m.findings.WithLabelValues(string(at), finding.Rule, string(finding.Action)).Inc()
	}
}
