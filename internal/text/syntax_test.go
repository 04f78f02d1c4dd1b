package text

import (
	"errors"
	"testing"
)

func TestExplainYAML(t *testing.T) {
	for source, want := range map[string]string{
		"```yaml\na: b\n```":   "bad; line 1 is a Markdown fence, so remove it",
		"{\n  // why\n}":       "bad; line 2 is a // comment, so remove it",
		"a: b\r\nc:\u00a0d\n":  "bad; line 2 has a no-break space, so replace it with a plain one",
		"a = 1\rb = 2\r":       "bad; line 1 ends in CR alone, so save the file with LF or CRLF line endings",
		"a:\n  b:\n  \tc: d\n": "bad; line 3 is indented with a tab, so indent with spaces",
		"a: http://b\t#\r\n[":  "bad",
	} {
		if got := ExplainYAML(errors.New("bad"), source).Error(); got != want {
			t.Errorf("%q: got %q, want %q", source, got, want)
		}
	}
}
