package jsonsize

import (
	"strings"
	"testing"
)

func TestOf(t *testing.T) {
	for text, want := range map[string]Size{
		`1`:                       {},
		`{"a": [1, 2], "b": {}}`:  {Depth: 2, Collections: 3, Values: 5},
		`["[{,\"[", "\\", [[1]]]`: {Depth: 3, Collections: 3, Values: 5},
		`["unfinished\`:           {Depth: 1, Collections: 1, Values: 1},
	} {
		want.Bytes = len(text)
		if got := Of([]byte(text)); got != want {
			t.Errorf("Of(%s) = %+v, want %+v", text, got, want)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	for limit, text := range map[int]func(int) string{
		MaxDepth:       func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) },
		MaxCollections: func(n int) string { return "[" + strings.Repeat("{},", n-1) + "1]" },
		MaxValues:      func(n int) string { return "[" + strings.Repeat("1,", n-1) + "1]" },
	} {
		if at, past := Of([]byte(text(limit))).Check(), Of([]byte(text(limit+1))).Check(); at != nil || past == nil {
			t.Errorf("at the limit of %d got %v, and past it %v", limit, at, past)
		}
	}
}
