package daemon

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

// maxScrapes bounds the pages held in memory for clients that are slow to read them.
const maxScrapes = 4

// metricsPage serves a registry in the text format, followed by what more writes. It stands in for
// promhttp, which cannot add text, and whose level of compression costs more than all the rest of a scrape.
type metricsPage struct {
	registry prometheus.Gatherer
	more     func(io.Writer) error
	scrapes  chan struct{}

	mu sync.Mutex
	// zipper is kept, as it is large.
	zipper *gzip.Writer
}

func (p *metricsPage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case p.scrapes <- struct{}{}:
		defer func() { <-p.scrapes }()
	default:
		http.Error(w, "too many scrapes at once", http.StatusServiceUnavailable)
		return
	}
	var page bytes.Buffer
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		p.writeZipped(&page)
	} else {
		p.write(&page)
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	_, _ = page.WriteTo(w) // The client has gone.
}

func (p *metricsPage) writeZipped(page *bytes.Buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.zipper == nil {
		p.zipper, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	}
	p.zipper.Reset(page)
	p.write(p.zipper)
	_ = p.zipper.Close() // A buffer takes everything.
}

// write gives all that can be had: a collector's failure costs only its own series.
func (p *metricsPage) write(w io.Writer) {
	families, _ := p.registry.Gather()
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(w, family)
	}
	if p.more != nil {
		_ = p.more(w)
	}
}
