//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/test/memlimit"
	"github.com/topokeeper/topokeeper/test/sim"
)

func TestAFullNodeWithLargeAnnotationsFitsTheMemoryLimit(t *testing.T) {
	t.Parallel()
	const pods, perPod = 110, 8
	r := newRig(t, api)
	r.memoryLimit = 256 * sim.Mi
	r.startAgent()
	r.awaitReady()
	for i := range pods {
		pod := sim.Shared(fmt.Sprint("large-", i))
		pod.Annotations = map[string]string{"example.com/notes": strings.Repeat(fmt.Sprintf("%04d", i), 60_000)}
		for c := 1; c < perPod; c++ {
			pod.Containers = append(pod.Containers, sim.Container{Name: fmt.Sprint("sidecar-", c)})
		}
		must(t, r.Runtime.Run(r.ctx, r.admit(pod)))
	}
	check := func(when string) {
		r.awaitStatus("it knows every container", func(s *query.Status) error { return differ(pods*perPod, len(s.Containers)) })
		r.write("policies/all.rego", "package topokeeper.rules.all\n\nwarn contains \""+when+"\" if input.pod.annotations[\"example.com/notes\"]\n")
		r.awaitMetric(`topokeeper_audit_findings{action="warn",rule="all"}`, pods*perPod)
		if peak := memlimit.PeakResident(t, r.agent.Process.Pid); peak > 200*sim.Mi {
			t.Errorf("%s, the peak is %d MiB", when, peak/sim.Mi)
		} else {
			t.Logf("%s, the peak is %d MiB", when, peak/sim.Mi)
		}
	}
	check("as the pods arrive")
	r.stopAgent()
	r.startAgent()
	r.awaitReady()
	check("after a restart")
}
