package text

import (
	"fmt"
	"regexp"
	"strings"
)

// syntaxSlips are what editors, chat and web pages leave in a file, and parsers do not name. The likeliest cause comes first.
var syntaxSlips = []struct {
	pattern  *regexp.Regexp
	cause    string
	yamlOnly bool
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence, so remove it", false},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab, so indent with spaces", true},
	{regexp.MustCompile(`(?m)^[ \t]*//`), "is a // comment, so remove it", false},
	{regexp.MustCompile(`\x{a0}`), "has a no-break space, so replace it with a plain one", false},
	{regexp.MustCompile(`\r[^\n]`), "ends in CR alone, so save the file with LF or CRLF line endings", false},
}

// FindSlip returns the line that is likely to have made a parser refuse source, or 0 if it sees none. The cause follows the words "line N".
func FindSlip(source string, isYAML bool) (line int, cause string) {
	for _, slip := range syntaxSlips {
		if at := slip.pattern.FindStringIndex(source); at != nil && (isYAML || !slip.yamlOnly) {
			return 1 + strings.Count(source[:at[0]], "\n"), slip.cause
		}
	}
	return 0, ""
}

// ExplainYAML adds the likely cause to the error with which a parser refused source.
func ExplainYAML(err error, source string) error { return explain(err, source, true) }

// ExplainSyntax is [ExplainYAML] for JSON and TOML, which allow tabs.
func ExplainSyntax(err error, source string) error { return explain(err, source, false) }

func explain(err error, source string, isYAML bool) error {
	if line, cause := FindSlip(source, isYAML); line > 0 {
		return fmt.Errorf("%w; line %d %s", err, line, cause)
	}
	return err
}
