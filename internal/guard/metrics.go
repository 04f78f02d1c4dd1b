package guard

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/text"
)

// maxShapes bounds the series of waiting pods. The shapes that have waited least are summed as "other".
const maxShapes = 50

type metrics struct {
	duration                       *prometheus.HistogramVec
	search                         prometheus.Histogram
	refusals, unknown, nominations *prometheus.CounterVec
}

func newMetrics(g *Guard) *metrics {
	factory := promauto.With(g.options.Metrics)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: "topokeeper_guard_" + name, Help: help}, labels)
	}
	buckets := []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 2, 3}
	m := &metrics{
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "topokeeper_guard_request_duration_seconds", Buckets: buckets,
			Help: "Time to answer a binding, waiting included, by outcome: allowed, fit, busy, rule, forwarded or invalid.",
		}, []string{"outcome"}),
		search: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "topokeeper_guard_search_duration_seconds", Buckets: buckets, Help: "Time to choose the node to nominate for a refused pod.",
		}),
		refusals:    counter("refusals_total", "Bindings that were refused, or in a dry run would have been, by cause: fit, busy or rule.", "cause", "mode"),
		unknown:     counter("unknown_total", "Bindings that were allowed because the guard could not tell whether the pod fits, by reason.", "reason"),
		nominations: counter("nominations_total", "Nominations by result: nominated, withdrawn, failed (it led to no binding) or error.", "result"),
	}
	// A counter that starts above zero hides its first increase from rate().
	for _, cause := range []string{causeFit, causeBusy, causeRule} {
		m.refusals.WithLabelValues(cause, g.options.Mode)
	}
	for _, reason := range []string{unknownNoRoom, unknownFormat, unknownDigest, unknownUnmodelled, unknownStale, unknownPod, unknownWatch, unknownNoLeader} {
		m.unknown.WithLabelValues(reason)
	}
	for _, result := range []string{nominationMade, nominationWithdrawn, nominationFailed, nominationError} {
		m.nominations.WithLabelValues(result)
	}
	g.options.Metrics.MustRegister(gauges{g})
	return m
}

var (
	leaderDesc  = prometheus.NewDesc("topokeeper_guard_leader", "1 if this replica decides.", nil, nil)
	nodesDesc   = prometheus.NewDesc("topokeeper_guard_nodes", "Nodes by the state of their room: valid, or the reason why the guard cannot tell.", []string{"room"}, nil)
	waitingDesc = prometheus.NewDesc("topokeeper_guard_waiting_pods", "Refused pods that have no node yet, by their requests.", []string{"shape"}, nil)
	oldestDesc  = prometheus.NewDesc("topokeeper_guard_waiting_oldest_seconds", "How long the oldest of those pods has waited.", []string{"shape"}, nil)
	pinnedDesc  = prometheus.NewDesc("topokeeper_guard_pinned_pods", "Refused pods that cannot go to another node, by what pins them: kueue or claim.", []string{"by"}, nil)
)

// gauges reads the guard's state at each scrape.
type gauges struct{ *Guard }

func (gauges) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderDesc, nodesDesc, waitingDesc, oldestDesc, pinnedDesc} {
		to <- desc
	}
}

func (g gauges) Collect(to chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	leader, now := 0.0, time.Now()
	if g.lease.held() {
		leader = 1
	}
	send(leaderDesc, leader)

	rooms := map[string]float64{"valid": 0, unknownNoRoom: 0, unknownFormat: 0, unknownDigest: 0, unknownUnmodelled: 0, unknownStale: 0}
	g.cluster.eachNode(func(n *node) {
		if n.object != nil {
			_, _, unknown := n.survey(now)
			rooms[cmp.Or(unknown, "valid")]++
		}
	})
	for state, count := range rooms {
		send(nodesDesc, count, state)
	}

	summary := g.steerer.summary.Load()
	for shape, group := range summary.shapes {
		send(waitingDesc, float64(group.pods), shape)
		send(oldestDesc, max(0, now.Sub(group.since).Seconds()), shape)
	}
	for _, by := range []string{pinnedByKueue, pinnedByClaim} {
		send(pinnedDesc, float64(summary.pinned[by]), by)
	}
}

type waitingSummary struct {
	shapes map[string]waitingGroup
	pinned map[string]int
}

type waitingGroup struct {
	pods  int
	since time.Time
}

func summarize(waiting map[types.UID]*waitingPod) *waitingSummary {
	summary := &waitingSummary{map[string]waitingGroup{}, map[string]int{}}
	for _, w := range slices.SortedFunc(maps.Values(waiting), func(a, b *waitingPod) int { return cmp.Or(a.since.Compare(b.since), strings.Compare(a.label, b.label)) }) {
		label := w.label
		if _, known := summary.shapes[label]; !known && len(summary.shapes) >= maxShapes {
			label = "other"
		}
		group := summary.shapes[label]
		summary.shapes[label] = waitingGroup{group.pods + 1, cmp.Or(group.since, w.since)}
		summary.pinned[w.pin.by]++
	}
	return summary
}

// shapeLabel spells a pod's requests, such as "cpu=6,memory=1Gi,nvidia.com/gpu=2".
func shapeLabel(requests []request) string {
	var parts []string
	for _, r := range requests {
		name, amount := r.resource.Value(), resource.NewMilliQuantity(r.milli, resource.DecimalSI)
		if isBytes(name) {
			amount = resource.NewQuantity(amount.Value(), resource.BinarySI)
		}
		if name != corev1.ResourcePods {
			parts = append(parts, string(name)+"="+amount.String())
		}
	}
	return cmp.Or(text.Clip(strings.Join(parts, ","), 256), "none")
}

func isBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
