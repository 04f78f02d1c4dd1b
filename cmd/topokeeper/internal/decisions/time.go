package decisions

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads an age, an RFC 3339 time, or a local date, time of day or both. A time of day alone is its latest occurrence.
func ParseTime(value string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04"} {
		if t, err := time.ParseInLocation(layout, value, now.Location()); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, value); err == nil {
			t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, nil
		}
	}
	const day = 24 * time.Hour
	if number, ok := strings.CutSuffix(value, "d"); ok {
		if days, err := strconv.ParseFloat(number, 64); err == nil && days >= 0 && days <= float64(math.MaxInt64/day) {
			return now.Add(-time.Duration(days * float64(day))), nil
		}
	}
	if age, err := time.ParseDuration(value); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	return time.Time{}, errors.New("use an age such as 90m or 7d, a local time such as 03:00, 2026-03-01 or \"2026-03-01 03:00\", or a time such as 2026-03-01T09:00:00Z")
}
