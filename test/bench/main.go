//go:build linux

// Command bench measures the agent as a process, against a real kube-apiserver
// and a simulated node of 512 CPUs, 8 zones and 250 pinned pods. In the same run
// it measures the floor and, if it is given their paths, an earlier build of the
// agent and two other exporters.
//
// It needs etcd and kube-apiserver, on the PATH or in $KUBEBUILDER_ASSETS. As
// root the agent runs with eBPF. A missed target is printed, and is not an error.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

// bench is one run.
type bench struct {
	api *apiserver.Server
	// stages has a node for each exporter, the agent's first and then its other build's.
	stages []*stage
	table  table

	samples, lifecycles int
	idle                time.Duration
}

type row struct {
	name    string
	measure func(*bench, context.Context) error
}

var rows = []row{
	{"latency", (*bench).measureLatency},
	{"burst", (*bench).measureBurst},
	{"idle", (*bench).measureIdle},
	{"memory", (*bench).measureMemory},
	{"start", (*bench).measureStart},
	{"nri", (*bench).measureAdmission},
	{"scale", (*bench).measureScale},
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if socket := os.Getenv(emptyPluginVariable); socket != "" {
		return runEmptyPlugin(ctx, socket)
	}
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	b := &bench{}
	chosen := flag.String("rows", strings.Join(names, ","), "what to measure")
	agentPath := flag.String("agent", "", "path of topokeeper (default: build it)")
	beforePath := flag.String("before", "", "path of another build of topokeeper, to measure beside it")
	nfdPath := flag.String("nfd", "", "path of nfd-topology-updater, linked with -X "+nfdPrefix)
	rtePath := flag.String("rte", "", "path of resource-topology-exporter")
	flag.IntVar(&b.samples, "samples", 41, "changes to time for the latency row, at most 200")
	flag.IntVar(&b.lifecycles, "lifecycles", 10000, "containers to run for the memory row, at least 1000")
	flag.DurationVar(&b.idle, "idle", 2*time.Minute, "how long to watch idle exporters; less may miss an audit, or the collection that Go forces")
	flag.Parse()
	for name := range strings.SplitSeq(*chosen, ",") {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no row %q; choose among %s", name, strings.Join(names, ", "))
		}
	}
	if flag.NArg() > 0 || b.samples < 1 || b.samples > 200 || b.lifecycles < 1000 || b.idle <= 0 {
		return errors.New("a flag is out of range, or there is an argument; see -help")
	}

	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *agentPath == "" {
		if *agentPath, err = process.Build(dir); err != nil {
			return err
		}
	}
	var exporters []exporter
	for _, e := range []exporter{agent("topokeeper", *agentPath), agent("before", *beforePath), nfd(*nfdPath), rte(*rtePath)} {
		if e.path == "" {
			continue
		}
		if e.path, err = filepath.Abs(e.path); err != nil {
			return err
		}
		if _, err := os.Stat(e.path); err != nil {
			return err
		}
		exporters = append(exporters, e)
	}

	log.Print("starting the API server and the nodes")
	if b.api, err = apiserver.Start(ctx); err != nil {
		return err
	}
	defer b.api.Close()
	if err := b.api.InstallCRD(ctx); err != nil {
		return err
	}
	for _, e := range exporters {
		s, err := newStage(ctx, b.api, e, 1)
		if err != nil {
			return err
		}
		defer s.close()
		b.stages, b.table.exporters = append(b.stages, s), append(b.table.exporters, e.name)
	}

	var failures error
	for _, r := range rows {
		if !slices.Contains(strings.Split(*chosen, ","), r.name) || ctx.Err() != nil {
			continue
		}
		log.Print("measuring ", r.name)
		if err := r.measure(b, ctx); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", r.name, err))
		}
		for _, s := range b.stages {
			failures = errors.Join(failures, s.reset(ctx))
		}
	}
	return cmp.Or(b.table.print(os.Stdout, b.stages[0].cgroups), ctx.Err(), failures)
}

// agents returns the stages on which a build of topokeeper runs.
func (b *bench) agents() []*stage {
	return slices.DeleteFunc(slices.Clone(b.stages), func(s *stage) bool { return !s.exporter.isAgent })
}

// launchAll starts every exporter, one after the other.
func (b *bench) launchAll(ctx context.Context) error {
	for _, s := range b.stages {
		if _, err := s.launch(ctx, b.api.Kubeconfig); err != nil {
			return err
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
