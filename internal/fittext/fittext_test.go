package fittext

import (
	"testing"

	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func TestSentenceNamesOnlyTheNamespacesOwnPods(t *testing.T) {
	node := ledgertest.New("n", 2, 4, 4).Hold("ml/a", 0, 0, 1, 0).Hold("mlops/secret", 0, 0, 1, 0).Hold("hr/b", 0, 0, 1, 1).Hold("hr/c", 0, 0, 1, 1).Hold("ml/d", 0, 0, 1, 1)
	fit := node.Fit(ledgertest.Pod("ml/new", "main nvidia.com/gpu=4"), nil)
	const want = "No zone fits container main. node-0 has 2 of the 4 nvidia.com/gpu wanted; held by ml/a (1), pods in other namespaces (1). " +
		"node-1 has 1 of the 4 nvidia.com/gpu wanted; held by ml/d (1), pods in other namespaces (2). " +
		"To fit, change nvidia.com/gpu of container main from 4 to 2, or move ml/a, a pod in another namespace off the node."
	if got := Sentence(fit, "ml"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if fit.Move[1] != "mlops/secret" || fit.Shortages[0].Holders[1].Pod != "mlops/secret" {
		t.Errorf("Sentence changed its argument: %+v", fit)
	}
}
