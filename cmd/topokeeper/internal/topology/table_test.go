package topology

import (
	"errors"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func TestManyNodes(t *testing.T) {
	var all []node
	for _, status := range nodestest.Many() {
		all = append(all, nodeOf(status))
	}
	var got strings.Builder
	if err := errors.Join(output.Table(&got, rows(all, false)), output.Table(&got, rows(all[:1], true))); err != nil {
		t.Fatal(err)
	}
	nodestest.Golden(t, "testdata/many-nodes.txt", got.String())
}
