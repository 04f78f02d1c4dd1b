//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

const (
	// emptyPluginVariable turns this program into an NRI plugin that allows everything, on the socket that it names.
	emptyPluginVariable = "BENCH_EMPTY_PLUGIN"
	admissions          = "topokeeper_admission_duration_seconds_count"
)

type emptyPlugin struct{}

func (emptyPlugin) CreateContainer(context.Context, *api.PodSandbox, *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	return nil, nil, nil
}

func runEmptyPlugin(ctx context.Context, socket string) error {
	plugin, err := stub.New(emptyPlugin{}, stub.WithPluginIdx("99"), stub.WithPluginName("empty"), stub.WithSocketPath(socket))
	if err != nil {
		return err
	}
	return plugin.Run(ctx)
}

// measureAdmission times CreateContainer as the runtime sees it, taking each build in turn with a plugin that does nothing.
func (b *bench) measureAdmission(ctx context.Context) error {
	const creations = 2000
	var runtimes []*sim.Runtime
	for _, s := range b.agents() {
		if _, err := s.launch(ctx, b.api.Kubeconfig); err != nil {
			return err
		}
		runtimes = append(runtimes, s.node.Runtime)
	}
	bare, err := sim.Start(sim.TwoSockets)
	if err != nil {
		return err
	}
	defer bare.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := process.Command(self, "")
	cmd.Env = append(cmd.Env, emptyPluginVariable+"="+bare.Runtime.NRISocket)
	empty, err := spawn(cmd, bare.Path("log"))
	if err != nil {
		return err
	}
	defer empty.stop()
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, false, func(context.Context) (bool, error) { return len(bare.Runtime.Syncs()) > 0, nil })
	if err != nil {
		return fmt.Errorf("the empty plugin did not connect: %w\n%s", err, empty.lastWords())
	}
	pause(ctx, 2*time.Second) // The first audit ends.

	// The floor is the last side, and is sent the first one's requests.
	runtimes = append(runtimes, bare.Runtime)
	stages := append(b.agents(), b.stages[0])
	asleep, busy := make([][]time.Duration, len(runtimes)), make([][]time.Duration, len(runtimes))
	create := func(times [][]time.Duration, side, i int, pause time.Duration) error {
		s := stages[side]
		pod := s.pods[i%len(s.pods)]
		request := s.node.Runtime.Request(pod, pod.Containers[0])
		request.Container.Id += fmt.Sprint("-", i) // As when a container is restarted.
		time.Sleep(pause)
		begin := time.Now()
		err := runtimes[side].Create(ctx, request)
		times[side] = append(times[side], time.Since(begin))
		return err
	}
	// Each call finds the plugin asleep, as on a real node.
	for i := range creations {
		for side := range runtimes {
			if err := create(asleep, side, i, 2*time.Millisecond); err != nil {
				return err
			}
		}
	}
	// As when the containers of many pods start together, and no CPU has gone to sleep.
	for side := range runtimes {
		for i := range creations {
			if err := create(busy, side, i, 0); err != nil {
				return err
			}
		}
	}
	for _, s := range b.agents() {
		page, err := process.Get(ctx, s.listen, "/metrics")
		if judged := sum(page, admissions); err != nil || judged != 2*creations {
			return cmp.Or(err, fmt.Errorf("%s judged %v containers of %d", s.exporter.name, judged, 2*creations))
		}
	}

	floor := len(runtimes) - 1
	at := func(measure string, times [][]time.Duration, q float64) line {
		figures := each(times, func(all []time.Duration) string { return ms(quantile(all, q)) })
		return line{measure: measure, floor: figures[floor], figures: figures[:floor]}
	}
	added := each(asleep[:floor], func(all []time.Duration) time.Duration { return median(all) - median(asleep[floor]) })
	b.table.add(
		at("CreateContainer through NRI, median", asleep, 0.5),
		line{"  over the floor", "", each(added, ms), "0.3 ms", added[0] <= 300*time.Microsecond},
		at("  99th percentile", asleep, 0.99),
		at("  back to back, median", busy, 0.5),
		at("  back to back, 99th percentile", busy, 0.99),
	)
	return nil
}
