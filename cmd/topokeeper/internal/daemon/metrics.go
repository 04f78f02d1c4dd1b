package daemon

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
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
		// The standard library's writer needs 1.2 MB of state, for a page that is no smaller.
		zipper, _ := gzip.NewWriterLevel(&page, gzip.StatelessCompression) // The level is valid.
		p.write(zipper)
		_ = zipper.Close() // A buffer takes everything.
	} else {
		p.write(&page)
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	_, _ = page.WriteTo(w) // The client has gone.
}

// write gives all that can be had: a collector's failure costs only its own series.
func (p *metricsPage) write(w io.Writer) {
	families, _ := p.registry.Gather()
	buffered := bufio.NewWriterSize(w, 32<<10) // Each write is compressed by itself.
	defer buffered.Flush()
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(buffered, family)
	}
	if p.more != nil {
		_ = p.more(buffered)
	}
}
