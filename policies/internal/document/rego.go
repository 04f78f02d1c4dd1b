package document

import (
	"fmt"
	"regexp"
)

// MaxRegoNesting is far below the parser's own limit, at which its stack alone is more than the agent may use.
const MaxRegoNesting = 100

var stringOrComment = regexp.MustCompile("\"(?:\\\\.|[^\"\\\\\n])*\"|`[^`]*`|#.*")

// CheckRego refuses Rego that is nested too deep to give to the parser.
func CheckRego(source string) error {
	if nesting(source) > MaxRegoNesting {
		return fmt.Errorf("brackets nested past the limit of %d; close them, or split the expression", MaxRegoNesting)
	}
	return nil
}

func nesting(text string) (deepest int) {
	depth := 0
	for _, c := range stringOrComment.ReplaceAllString(text, "") {
		switch c {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth = max(depth-1, 0)
		}
		deepest = max(deepest, depth)
	}
	return deepest
}
