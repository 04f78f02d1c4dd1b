package query

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func FuzzParseFilter(f *testing.F) {
	f.Add("id=a&namespace=b&pod=%26&rule=c&action=deny&at=node&since=2026-03-01T10:00:00.5%2B01:00&limit=3&before=9&after=2&oldest=1")
	f.Fuzz(func(t *testing.T, query string) {
		filter, err := parseFilter(query)
		if err != nil {
			return
		}
		again, err := parseFilter(formatFilter(filter))
		if diff := cmp.Diff(filter, again); diff != "" || err != nil {
			t.Errorf("%q does not survive a round trip: %v\n%s", query, err, diff)
		}
	})
}
