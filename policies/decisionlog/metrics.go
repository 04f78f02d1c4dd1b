package decisionlog

import (
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/topokeeper/topokeeper/policies/decisionlog/internal/store"
)

// The reasons for which an event is lost.
const (
	lostQueue    = "queue"
	lostStore    = "store"
	lostEncoding = "encoding"
)

type logMetrics struct {
	written, late, movedAside, unshipped prometheus.Counter
	lost                                 *prometheus.CounterVec
}

func newLogMetrics(registerer prometheus.Registerer, dir string) logMetrics {
	factory := promauto.With(registerer)
	m := logMetrics{
		written: factory.NewCounter(prometheus.CounterOpts{
			Name: "topokeeper_decision_log_written_total", Help: "Events committed to the decision log.",
		}),
		lost: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "topokeeper_decision_log_lost_total", Help: "Events that did not reach the decision log, by reason: a full queue, a failing store, or encoding.",
		}, []string{"reason"}),
		late: factory.NewCounter(prometheus.CounterOpts{
			Name: "topokeeper_decision_log_late_denials_total", Help: "Denials whose deadline came before their commit.",
		}),
		unshipped: factory.NewCounter(prometheus.CounterOpts{
			Name: "topokeeper_decision_log_unexported_total", Help: "Events that left the decision log before the sink had taken them.",
		}),
		movedAside: factory.NewCounter(prometheus.CounterOpts{
			Name: "topokeeper_decision_log_moved_aside_total", Help: "Databases that were moved aside, as corrupt or of a newer format.",
		}),
	}
	for _, reason := range []string{lostQueue, lostStore, lostEncoding} {
		m.lost.WithLabelValues(reason)
	}
	if dir != "" {
		factory.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "topokeeper_decision_log_bytes", Help: "Size of the decision log's database and journal.",
		}, func() (size float64) {
			for _, suffix := range []string{"", "-wal", "-shm"} {
				if file, err := os.Stat(filepath.Join(dir, store.File+suffix)); err == nil {
					size += float64(file.Size())
				}
			}
			return size
		})
	}
	return m
}
