package config

import (
	"fmt"
	"regexp"
	"strings"
)

// globRegexp returns an expression that matches the same ASCII names without a slash as pattern, which path.Match must accept.
// It carries Go's patterns into Rego, whose glob.match reads another dialect.
func globRegexp(pattern string) string {
	var b strings.Builder
	b.WriteString("(?s)^")
	for rest := []rune(pattern); len(rest) > 0; {
		switch rest[0] {
		case '*':
			b.WriteString(".*")
			rest = rest[1:]
		case '?':
			b.WriteString(".")
			rest = rest[1:]
		case '[':
			rest = globClass(&b, rest[1:])
		default:
			var r rune
			r, rest = globLiteral(rest)
			b.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return b.String() + "$"
}

func globClass(b *strings.Builder, rest []rune) []rune {
	b.WriteString("[")
	if len(rest) > 0 && rest[0] == '^' {
		b.WriteString("^")
		rest = rest[1:]
	}
	// No name has a slash. It keeps the class from being empty when its ranges are.
	b.WriteString("/")
	for len(rest) > 0 && rest[0] != ']' {
		var low rune
		low, rest = globLiteral(rest)
		high := low
		if len(rest) > 1 && rest[0] == '-' {
			high, rest = globLiteral(rest[1:])
		}
		if low <= high {
			fmt.Fprintf(b, `\x{%x}-\x{%x}`, low, high)
		}
	}
	b.WriteString("]")
	return rest[min(1, len(rest)):]
}

func globLiteral(rest []rune) (rune, []rune) {
	if rest[0] == '\\' && len(rest) > 1 {
		rest = rest[1:]
	}
	return rest[0], rest[1:]
}
