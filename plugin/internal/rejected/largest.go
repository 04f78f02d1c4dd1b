package rejected

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/topokeeper/topokeeper/nrt"
)

var largestPod = prometheus.NewDesc("topokeeper_largest_pod",
	"The largest pod that still fits wholly in a zone, in CPUs, bytes or devices.", []string{"zone", "resource"}, nil)

// Largest is a collector that says, at each scrape, how large a pod would escape
// rejection in each zone. The function returns the newest ledger, or nil.
type Largest func() *nrt.Ledger

// Describe implements [prometheus.Collector].
func (Largest) Describe(descs chan<- *prometheus.Desc) { descs <- largestPod }

// Collect implements [prometheus.Collector].
func (l Largest) Collect(metrics chan<- prometheus.Metric) {
	ledger := l()
	if ledger == nil {
		return
	}
	for position, amounts := range ledger.Largest() {
		for name, amount := range amounts {
			metrics <- prometheus.MustNewConstMetric(largestPod, prometheus.GaugeValue, float64(amount), ledger.Zones[position].Name, name)
		}
	}
}
