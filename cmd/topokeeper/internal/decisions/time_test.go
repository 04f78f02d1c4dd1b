package decisions

import (
	"strings"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for value, want := range map[string]string{
		"90m": "2026-03-10T09:30:00Z", "7d": "2026-03-03T11:00:00Z", "0.5d": "2026-03-09T23:00:00Z",
		"2026-03-01": "2026-02-28T23:00:00Z", "2026-03-01T09:00:00-05:00": "2026-03-01T14:00:00Z",
		"03:00": "2026-03-10T02:00:00Z", "12:00:01": "2026-03-09T11:00:01Z", "2026-03-01 03:00": "2026-03-01T02:00:00Z", "25:00": "",
		"-1h": "", "-1d": "", "NaNd": "", "1e30d": "", "7": "", "": "", "01/02/2026": "",
	} {
		got := ""
		if since, err := ParseTime(value, now); err == nil {
			got = since.UTC().Format(time.RFC3339)
		}
		if got != want {
			t.Errorf("ParseTime(%q) = %q, want %q", value, got, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("106751d")
	f.Add("2h45m")
	now := time.Now()
	f.Fuzz(func(t *testing.T, value string) {
		if since, err := ParseTime(value, now); err == nil && since.After(now) && !strings.Contains(value, "-") {
			t.Errorf("the age %q lies in the future: %v", value, since)
		}
	})
}
