package picture

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func TestCrowdedMachineStaysLegible(t *testing.T) {
	node := ledgertest.New("n", 4, 64, 40)
	for i := range 120 {
		node.Hold(fmt.Sprint("ns/pod-", i), 4, ledgertest.Gi, 1, i%4)
	}
	plain, coloured := Draw(node.Ledger, nil, nil, false), Draw(node.Ledger, nil, nil, true)
	for line := range strings.SplitSeq(plain, "\n") {
		if len(line) > 80 || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("not a line of plain ASCII within 80 columns: %q", line)
		}
	}
	if coloured == plain || regexp.MustCompile("\x1b\\[[0-9]+m").ReplaceAllString(coloured, "") != plain {
		t.Error("colour should add escapes, and nothing else")
	}
	// There are more pods than letters, but each zone's own list must tell its pods apart.
	for zone := range strings.SplitSeq(plain, "\n\n") {
		seen := map[string]bool{}
		for _, match := range regexp.MustCompile(`(?m)^  (\w)  ns/`).FindAllStringSubmatch(zone, -1) {
			if seen[match[1]] {
				t.Fatalf("two pods are %s in:\n%s", match[1], zone)
			}
			seen[match[1]] = true
		}
	}
}
