package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"

	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

const rule = `package topokeeper.rules.gpu_needs_team

deny contains "a pod with a GPU needs the label team; add it" if {
	count(input.container.devices) > 0
	not input.pod.labels.team
}
`

type demo struct {
	*sim.Node
	out     io.Writer
	binary  string
	objects *json.Decoder
}

// showAgent has pods come and go on one node, and a rule deny one.
func showAgent(ctx context.Context, out io.Writer, binary string) error {
	node, err := sim.Start(sim.TwoSockets)
	if err != nil {
		return err
	}
	defer node.Close()
	d := &demo{Node: node, out: out, binary: binary}
	if err := errors.Join(os.Mkdir(node.Path("policies"), 0o755), os.WriteFile(node.Path("policies/gpu.rego"), []byte(rule), 0o644)); err != nil {
		return err
	}

	flags := []string{"agent", "--no-publish", "--output=json", "--listen=", "--policy-dir=" + node.Path("policies"), "--policy-timeout=1s"}
	agent := process.Command(d.binary, "demo", append(flags, node.Flags()...)...)
	var log strings.Builder
	agent.Stderr = &log
	printed, err := agent.StdoutPipe()
	if err != nil {
		return err
	}
	if err := agent.Start(); err != nil {
		return err
	}
	d.objects = json.NewDecoder(printed)
	// Ending the agent also ends any wait for its output.
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = agent.Process.Signal(syscall.SIGTERM) })
	err = d.play(ctx)
	cancel()
	if err = errors.Join(err, agent.Wait()); err != nil {
		return fmt.Errorf("%w\nthe agent's log:\n%s", err, log.String())
	}
	return nil
}

func (d *demo) play(ctx context.Context) error {
	train := d.Pinned("train", 2, 3, 4, 5)
	train.Labels, train.Containers[0].GPUs = map[string]string{"team": "vision"}, []string{sim.GPUName(0, 0)}
	db := d.Pinned("db", 8, 9)
	db.Containers = slices.Insert(db.Containers, 0, sim.Container{Name: "restore", Init: true, CPUs: []int{8, 9, 10, 11}})
	stray := d.Pinned("stray", 12, 13)
	stray.Containers[0].GPUs = []string{sim.GPUName(1, 0)}

	start := func(pod sim.Pod, free ...int64) func() error {
		return func() error { return errors.Join(d.Kubelet.Admit(pod), d.zones(free...), d.Runtime.Run(ctx, pod)) }
	}
	for _, step := range []struct {
		story string
		do    func() error
	}{
		{"A two-socket node with CPU 0 reserved. Its NodeResourceTopology, as available/allocatable:", func() error {
			return errors.Join(d.zones(7, 8), poll(ctx, func() bool { return len(d.Runtime.Syncs()) > 0 }))
		}},
		{"Pod train gets four CPUs, 1Gi and a GPU in the first zone.", start(train, 3, 8)},
		{"Pod db runs on two CPUs, but the kubelet keeps the four of its init container.", start(db, 3, 4)},
		{"Who holds what:", func() error { return d.show(ctx, "train", "topology") }},
		{"Pod stray breaks a Rego rule, so the runtime may not create its container:\n\n" + rule, func() error {
			denial := start(stray, 3, 2)()
			if denial == nil || !strings.Contains(denial.Error(), "gpu-needs-team") {
				return errors.Join(errors.New("the pod was not denied"), denial)
			}
			_, err := fmt.Fprintf(d.out, "\n%v\n", denial)
			return err
		}},
		{"The denial is in the decision log.", func() error { return d.show(ctx, "stray", "decisions", "--action", "deny") }},
		{"Pods stray and train go, and what they held is free again.", func() error {
			return errors.Join(d.Runtime.Remove(ctx, train), d.Kubelet.Release(stray), d.Kubelet.Release(train), d.zones(7, 4))
		}},
	} {
		fmt.Fprintf(d.out, "\n== %s\n\n", strings.TrimSpace(step.story))
		if err := step.do(); err != nil {
			return err
		}
	}
	return nil
}

// zones prints the agent's next object that has the given CPUs available.
func (d *demo) zones(cpus ...int64) error {
	var object v1alpha2.NodeResourceTopology
	for !slices.EqualFunc(object.Zones, cpus, func(zone v1alpha2.Zone, want int64) bool { return zone.Resources[0].Available.Value() == want }) {
		object = v1alpha2.NodeResourceTopology{}
		if err := d.objects.Decode(&object); err != nil {
			return fmt.Errorf("waiting for %v free CPUs: %w", cpus, err)
		}
	}
	table := tabwriter.NewWriter(d.out, 0, 0, 3, ' ', 0)
	for _, zone := range object.Zones {
		fmt.Fprint(table, zone.Name)
		for _, r := range zone.Resources {
			if available, allocatable := r.Available.Value(), r.Allocatable.Value(); allocatable >= sim.Gi {
				fmt.Fprintf(table, "\t%s %d/%dGi", r.Name, available/sim.Gi, allocatable/sim.Gi)
			} else {
				fmt.Fprintf(table, "\t%s %d/%d", r.Name, available, allocatable)
			}
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

// show prints a command and its output, once that mentions the given pod.
func (d *demo) show(ctx context.Context, pod string, args ...string) error {
	var out []byte
	err := poll(ctx, func() bool {
		out, _ = process.Command(d.binary, "demo", append(args, "--state-dir="+d.Path("state"))...).CombinedOutput()
		return strings.Contains(string(out), pod)
	})
	fmt.Fprintf(d.out, "$ topokeeper %s\n%s", strings.Join(args, " "), out)
	return err
}
