package hardware

import (
	"slices"
	"testing"

	"k8s.io/utils/cpuset"
)

func FuzzParseList(f *testing.F) {
	for _, seed := range []string{"", "0", "8,0-3,2", "3-1", "1-", "-1", "0-65535", "1,,2", "0-99999999999", "1,1", "0-x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := ParseList(text)
		if err != nil {
			return
		}
		if set, err := cpuset.Parse(text); err == nil && !slices.Equal(set.List(), ids) {
			t.Errorf("ParseList(%q) = %v, but cpuset has %v", text, ids, set)
		}
		if again, err := ParseList(cpuset.New(ids...).String()); err != nil || !slices.Equal(again, ids) {
			t.Errorf("%q does not survive a round trip: %v, %v", text, again, err)
		}
	})
}
