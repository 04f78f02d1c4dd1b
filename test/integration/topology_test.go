//go:build integration

package integration

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestTopologySaysWhoHeldCPUsAtATime(t *testing.T) {
	t.Parallel()
	at := func() string { return "--time=" + time.Now().Format(time.RFC3339Nano) }
	beforeTheAgent := at()
	r := startRig(t)
	first := r.admit(r.Pinned("first", 8, 9))
	r.awaitAnswer(0, []string{"topology", r.stateFlag(), "--time=0s"}, r.name+"/first/app cpu 8-9")
	then := at()
	r.remove(first)
	r.admit(r.Pinned("second", 8, 9, 10, 11))
	r.awaitAnswer(0, []string{"topology", r.stateFlag(), "--time=0s"}, r.name+"/second/app cpu 8-11")

	r.stopAgent() // The log answers without it.
	r.awaitAnswer(0, []string{"topology", r.stateFlag(), then}, "As recorded at 20", "cpu 6 of 8 free", r.name+"/first/app cpu 8-9")
	if got := r.cli("topology", then, "-o", "json"); strings.Contains(got, "second") || !strings.Contains(got, `"recorded": "20`) {
		t.Errorf("want only the first pod, and the record's time:\n%s", got)
	}
	r.awaitAnswer(2, []string{"topology", r.stateFlag(), beforeTheAgent}, "has no record of the holdings at that time")
}

// These agents are not pods, so none of them can be reached through the cluster.
func TestTheTableOfManyNodesNeedsNoAgent(t *testing.T) {
	t.Parallel()
	a, b := startRig(t), startRig(t)
	a.admit(a.Pinned("db", 8, 9, 10, 11))
	for _, r := range []*rig{a, b} {
		_, err := api.Core.Nodes().Patch(r.ctx, r.name, types.MergePatchType, []byte(`{"metadata": {"labels": {"pool": "`+a.name+`"}}}`), metav1.PatchOptions{})
		must(t, err)
	}
	table := []string{"topology", "-l", "pool=" + a.name}
	a.awaitAnswer(0, table, "FREE CPUS", a.name+" single-numa-node container 2 7+4 cpu 7,", b.name+" single-numa-node container 2 7+8 cpu 8,")
	a.awaitAnswer(2, append(table, "-o", "json"), a.name+": no agent is on this node")
}
