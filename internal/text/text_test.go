package text

import "testing"

func TestDecode(t *testing.T) {
	for name, data := range map[string]string{
		"plain":     "é:",
		"UTF-8 BOM": "\xef\xbb\xbfé:",
		"UTF-16 LE": "\xff\xfe\xe9\x00:\x00",
	} {
		if got, err := Decode([]byte(data)); err != nil || string(got) != "é:" {
			t.Errorf("%s: Decode = %q, %v", name, got, err)
		}
	}
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("a \"é\"\x1b[2J\t\n\u202e"), `a "é"\x1b[2J\t\n\u202e`; got != want {
		t.Errorf("Printable = %s, want %s", got, want)
	}
}
