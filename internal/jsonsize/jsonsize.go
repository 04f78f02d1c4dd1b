// Package jsonsize measures JSON without decoding it, and holds the limits on what the rules are given.
// Decoded for Go and again for Rego, a small object takes a hundred times its text, so bytes alone bound nothing.
package jsonsize

import "fmt"

// The limits on one admission request, and on one object of a manifest.
const (
	MaxDepth       = 200
	MaxCollections = 100_000
	MaxValues      = 400_000
)

// Size is what a JSON text holds.
type Size struct {
	Bytes, Depth int
	// Collections counts the objects and lists, and Values their members. An empty one counts as having one member.
	Collections, Values int
}

// Of measures text, which need not be valid.
func Of(text []byte) Size {
	size, depth, quoted := Size{Bytes: len(text)}, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			depth++
			size.Depth = max(size.Depth, depth)
			size.Collections++
			size.Values++
		case c == '}' || c == ']':
			depth--
		case c == ',':
			size.Values++
		}
	}
	return size
}

// Check names the limit that is exceeded, in words that follow a subject such as "the request".
func (s Size) Check() error {
	switch {
	case s.Depth > MaxDepth:
		return fmt.Errorf("is nested deeper than the limit of %d levels", MaxDepth)
	case s.Collections > MaxCollections:
		return fmt.Errorf("has more than the limit of %d objects and lists", MaxCollections)
	case s.Values > MaxValues:
		return fmt.Errorf("has more than the limit of %d values", MaxValues)
	}
	return nil
}

// Memory estimates the bytes that it takes to decode the text, run rules on it and log the decision.
func (s Size) Memory() int64 { return int64(8*s.Bytes + 700*s.Collections + 150*s.Values) }
