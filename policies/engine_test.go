package policies

import "testing"

func TestBuiltinsCompile(t *testing.T) {
	if _, err := Load(t.Context(), Options{}); err != nil {
		t.Fatal(err)
	}
}
