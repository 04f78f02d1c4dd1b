package output

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressShowsOnlyAfterASecondAndIsErased(t *testing.T) {
	const erase = "\r\x1b[K"
	for wait, want := range map[time.Duration]string{
		900 * time.Millisecond:  "",
		2500 * time.Millisecond: erase + "Asking... 1s" + erase + "Asking... 2s" + erase,
	} {
		synctest.Test(t, func(t *testing.T) {
			var terminal strings.Builder
			done := drawProgress(&terminal, "Asking")
			time.Sleep(wait)
			done()
			done()
			if got := terminal.String(); got != want {
				t.Errorf("after %s it has drawn %q, want %q", wait, got, want)
			}
		})
	}
}
