// Package document parses users' YAML and JSON into Rego values within a bound on memory, and checks other text before OPA parses it.
//
// A parser takes over a hundred bytes for each value, however short, and a YAML alias repeats a value for free.
// So a limit on the size of a text does not bound its cost.
package document

import (
	"errors"
	"fmt"
)

// Limits bound what parsing one text may cost.
type Limits struct {
	// Marks is the most punctuation that can begin a value. See [Marks].
	Marks int
	// Values and Bytes bound the result, with aliases expanded.
	Values, Bytes int
}

// FileLimits are those of a data file and of the configuration. A list of one-letter values that fills a file is within them.
var FileLimits = Limits{Marks: 550_000, Values: 2_000_000, Bytes: 64 << 20}

// ErrLimit is wrapped by every error that is about a limit.
var ErrLimit = errors.New("more than the limit")

// Marks estimates the number of values in YAML or JSON without parsing it. It counts commas, opening brackets,
// each dash or colon that white space follows, and the values that YAML implies. It counts those within strings too.
func Marks(source string) (marks int) {
	var open []byte
	hasColon := false
	for i := range len(source) {
		c := source[i]
		if (c == ',' || c == '}') && !hasColon && len(open) > 0 && open[len(open)-1] == '{' {
			marks++ // In {a, b}, each key has a null value.
		}
		switch c {
		case '[', '{':
			marks, open, hasColon = marks+1, append(open, c), false
		case ']', '}':
			open, hasColon = open[:max(len(open)-1, 0)], true
		case ',':
			marks, hasColon = marks+1, false
		case '?':
			marks += 2 // In [?], it is a whole mapping.
		case '-', ':':
			if hasColon = hasColon || c == ':'; i+1 < len(source) && source[i+1] <= ' ' {
				marks++
			}
		}
	}
	return marks
}

// CheckDensity refuses a text with too many values to parse.
func CheckDensity(source string, limits Limits) error {
	if Marks(source) > limits.Marks {
		return fmt.Errorf("%w of %d entries and brackets; keep only what rules need", ErrLimit, limits.Marks)
	}
	return nil
}
