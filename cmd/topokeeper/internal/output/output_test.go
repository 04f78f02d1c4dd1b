package output

import (
	"bytes"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"
)

func TestEveryFormatEscapesControlCharacters(t *testing.T) {
	characters := []rune{0x2028, 0x202e, 0xfeff, 0xfffe, 0xffff, 0x1f600, 0xe0001}
	for r := range rune(0x100) {
		characters = append(characters, r)
	}
	for _, name := range []string{"table", "json", "yaml"} {
		for _, r := range characters {
			format, value := &Format{Name: name}, "a"+string(r)+"b"
			var out bytes.Buffer
			if err := format.Print(&out, map[string]string{value: value}, func() error { return format.Table(&out, [][]string{{value}}) }); err != nil {
				t.Fatalf("%U as %s: %v", r, name, err)
			}
			if strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("%U as %s is printed raw: %q", r, name, &out)
			}
			var back map[string]string
			if err := yaml.Unmarshal(out.Bytes(), &back); name != "table" && (err != nil || back[value] != value) {
				t.Errorf("%U as %s reads back as %q, %v", r, name, back, err)
			}
		}
	}
}
