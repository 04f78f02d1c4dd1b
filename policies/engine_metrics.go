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
	info, ok, suspended, warnings       *prometheus.Desc
}

func newEngineMetrics(e *Engine) *engineMetrics {
	const prefix = "topokeeper_policy_"
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	m := &engineMetrics{
		engine:    e,
		reloads:   counter("reloads_total", "Attempts to load a set of rules, by result: success or failure.", "result"),
		decisions: counter("decisions_total", "Decisions, by point and by their strongest action.", "at", "action"),
		findings:  counter("findings_total", "Messages of rules, by point, rule and action. An audit counts a message again at each pass.", "at", "rule", "action"),
		voids:     counter("voids_total", "Times that a rule gave no answer, by cause: error, overrun or suspended.", "rule", "cause"),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    prefix + "decision_duration_seconds",
			Help:    "Time taken to run the rules on one input.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 13),
		}, []string{"at"}),
		exportsDropped: prometheus.NewCounter(prometheus.CounterOpts{
			Name: prefix + "exports_dropped_total",
			Help: "Events that were dropped on their way to a decision-log sink.",
		}),
		info:      prometheus.NewDesc(prefix+"info", "1, with the revision of the rules in force. Processes with the same rules and configuration have the same revision.", []string{"revision"}, nil),
		ok:        prometheus.NewDesc(prefix+"last_reload_successful", "1 if the newest set of rules is in force; 0 while a set is refused or a bundle cannot be downloaded.", nil, nil),
		warnings:  prometheus.NewDesc(prefix+"warnings", "Likely mistakes and expired exceptions in the rules in force.", nil, nil),
		suspended: prometheus.NewDesc(prefix+"rule_suspended", "1, present while a rule is suspended for all pods because it kept overrunning.", []string{"rule"}, nil),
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
	for _, desc := range []*prometheus.Desc{m.info, m.ok, m.suspended, m.warnings} {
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
	out <- prometheus.MustNewConstMetric(m.warnings, prometheus.GaugeValue, float64(len(m.engine.Warnings())))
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
