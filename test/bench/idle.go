//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

const (
	heartbeat      = 10 * time.Second
	beatsPerScrape = 3
	// startupTime is for what follows a start to end: the agent goes on reading the kubelet for ten seconds after an event.
	startupTime = 15 * time.Second
)

// measureIdle puts a gate before each exporter, to see its requests. Each Node
// gets a heartbeat every ten seconds, and the agent gets the kubelet's probes
// and a scrape every thirty seconds. The other exporters serve no metrics here.
func (b *bench) measureIdle(ctx context.Context) error {
	var gates []*apiserver.Gate
	for _, s := range b.stages {
		gate, err := b.api.NewGate()
		if err != nil {
			return err
		}
		defer gate.Close()
		gates = append(gates, gate)
		if err := apiserver.WriteKubeconfig(gate.Config, s.node.Path("kubeconfig")); err != nil {
			return err
		}
		if _, err := s.launch(ctx, s.node.Path("kubeconfig")); err != nil {
			return err
		}
	}
	// A Node's first condition is news, and not a heartbeat.
	if err := b.beat(ctx); err != nil {
		return err
	}
	pause(ctx, startupTime)

	requestsBefore := each(gates, (*apiserver.Gate).Requests)
	cpuBefore, err := b.cpuTimes()
	if err != nil {
		return err
	}
	begin := time.Now()
	scrapes, scraped := make([]time.Duration, len(b.agents())), 0
	for beats := 0; time.Since(begin) < b.idle && ctx.Err() == nil; beats++ {
		if err := b.beat(ctx); err != nil {
			return err
		}
		if beats%beatsPerScrape == 0 {
			pause(ctx, time.Second) // The heartbeat is not part of a scrape's cost.
			for i, s := range b.agents() {
				cost, err := s.scrapeCost(ctx)
				if err != nil {
					return err
				}
				scrapes[i] += cost
			}
			scraped++
		}
		pause(ctx, min(time.Duration(beats+1)*heartbeat, b.idle)-time.Since(begin))
	}
	cpuAfter, err := b.cpuTimes()
	if err != nil {
		return err
	}
	elapsed := time.Since(begin)

	writes, reads, percent := make([]int, len(gates)), make([]int, len(gates)), make([]float64, len(gates))
	for i, gate := range gates {
		percent[i] = 100 * float64(cpuAfter[i]-cpuBefore[i]) / float64(elapsed)
		for _, request := range gate.Requests()[len(requestsBefore[i]):] {
			switch verb, _, _ := strings.Cut(request, " "); verb {
			case "WATCH":
			case "GET":
				reads[i]++
			default:
				writes[i]++
			}
		}
	}
	scrapes = each(scrapes, func(total time.Duration) time.Duration { return total / time.Duration(scraped) })
	b.table.add(
		line{fmt.Sprintf("Idle for %.0f s, with heartbeats and scrapes: writes", b.idle.Seconds()), "", each(writes, count), "none", writes[0] == 0},
		line{"  other requests, watches aside", "", each(reads, count), "none", reads[0] == 0},
		line{"  share of a core", "", each(percent, func(p float64) string { return fmt.Sprintf("%.3f%%", p) }), "under 0.1%", percent[0] < 0.1},
		line{"  CPU time of one scrape, mean", "", each(scrapes, ms), "15 ms", scrapes[0] <= 15*time.Millisecond},
	)
	return nil
}

func (b *bench) cpuTimes() (times []time.Duration, err error) {
	for _, s := range b.stages {
		used, err := s.running.cpu()
		if err != nil {
			return nil, fmt.Errorf("%s has ended: %w\n%s", s.exporter.name, err, s.running.lastWords())
		}
		times = append(times, used)
	}
	return times, nil
}

func (b *bench) beat(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`, time.Now().UTC().Format(time.RFC3339))
	for _, s := range b.stages {
		if _, err := b.api.Core.Nodes().Patch(ctx, s.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
	}
	for _, s := range b.agents() {
		_, unhealthy := process.Get(ctx, s.listen, "/healthz")
		_, unready := process.Get(ctx, s.listen, "/readyz")
		if err := cmp.Or(unhealthy, unready); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) scrapeCost(ctx context.Context) (time.Duration, error) {
	before, err1 := s.running.cpu()
	page, err2 := process.Get(ctx, s.listen, "/metrics")
	if measured := strings.Count(page, "\ntopokeeper_container_memory_bytes{") / s.node.Zones; err2 == nil && measured != s.base {
		err2 = fmt.Errorf("%s measured %d containers of %d", s.exporter.name, measured, s.base)
	}
	pause(ctx, 200*time.Millisecond) // For any collection of its garbage.
	after, err3 := s.running.cpu()
	return after - before, cmp.Or(err1, err2, err3)
}
