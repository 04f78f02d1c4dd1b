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

// measureAdmission times CreateContainer as the runtime sees it, in turn with a plugin that does nothing.
func (b *bench) measureAdmission(ctx context.Context) error {
	const creations = 2000
	s := b.stages[0]
	if _, err := s.launch(ctx, b.api.Kubeconfig); err != nil {
		return err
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

	var times [2][]time.Duration
	for i := range creations {
		pod := s.pods[i%len(s.pods)]
		request := s.node.Runtime.Request(pod, pod.Containers[0])
		request.Container.Id += fmt.Sprint("-", i) // As when a container is restarted.
		for side, runtime := range []*sim.Runtime{s.node.Runtime, bare.Runtime} {
			time.Sleep(2 * time.Millisecond) // Each call finds the plugin asleep, as on a real node.
			begin := time.Now()
			if err := runtime.Create(ctx, request); err != nil {
				return err
			}
			times[side] = append(times[side], time.Since(begin))
		}
	}
	// As when the containers of many pods start together, and no CPU has gone to sleep.
	var busy [2][]time.Duration
	for side, runtime := range []*sim.Runtime{s.node.Runtime, bare.Runtime} {
		for i := range creations {
			pod := s.pods[i%len(s.pods)]
			request := s.node.Runtime.Request(pod, pod.Containers[0])
			begin := time.Now()
			if err := runtime.Create(ctx, request); err != nil {
				return err
			}
			busy[side] = append(busy[side], time.Since(begin))
		}
	}
	page, err := process.Get(ctx, s.listen, "/metrics")
	if judged := sum(page, admissions); err != nil || judged != 2*creations {
		return cmp.Or(err, fmt.Errorf("the agent judged %v containers of %d", judged, 2*creations))
	}
	p50, p99 := median(times[0]), quantile(times[0], 0.99)
	b.table.add(
		line{"CreateContainer through NRI, median", ms(median(times[1])), []string{ms(p50)}, "0.5 ms", p50 <= 500*time.Microsecond},
		line{"  99th percentile", ms(quantile(times[1], 0.99)), []string{ms(p99)}, "3 ms", p99 <= 3*time.Millisecond},
		line{measure: "  back to back, median", floor: ms(median(busy[1])), figures: []string{ms(median(busy[0]))}},
		line{measure: "  back to back, 99th percentile", floor: ms(quantile(busy[1], 0.99)), figures: []string{ms(quantile(busy[0], 0.99))}},
	)
	return nil
}
