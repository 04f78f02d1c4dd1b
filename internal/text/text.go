// Package text turns files into text, and users' text into something safe for a terminal.
package text

import (
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's content as UTF-8, without its byte order mark.
func Decode(data []byte) ([]byte, error) {
	out, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return out, err
}

// Printable escapes the characters of s that a terminal would act on, tabs and newlines among them.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Clip returns at most limit bytes of s, as valid UTF-8.
func Clip(s string, limit int) string { return strings.ToValidUTF8(s[:min(len(s), limit)], "") }
