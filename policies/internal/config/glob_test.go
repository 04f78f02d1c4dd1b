package config

import (
	"path"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzRegexp(f *testing.F) {
	for _, pattern := range []string{"", "*", "a*-?", "[a-c0-9]*", "[^a-c]*", "[!a]", "{a,b}", `a\*`, `[\]a]`, "[z-a]", "[^z-a]", "a.b"} {
		for _, name := range []string{"", "a", "!", "d", "a-1", "a*", "{a,b}", "axb", "a.b"} {
			f.Add(pattern, name)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		_, err := path.Match(pattern, "")
		if err != nil || !utf8.ValidString(pattern) || strings.ContainsFunc(name, func(r rune) bool { return r == '/' || r >= utf8.RuneSelf }) {
			return
		}
		want, _ := path.Match(pattern, name)
		if got, err := regexp.MatchString(globRegexp(pattern), name); err != nil || got != want {
			t.Errorf("%q as %q on %q: got %v, %v; want %v", pattern, globRegexp(pattern), name, got, err, want)
		}
	})
}
