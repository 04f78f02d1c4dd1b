// Command guardbench measures the guard: on a large cluster from a stand-in API server, and on one
// node with a real API server, scheduler and agent. It prints a Markdown table.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/test/process"
)

var (
	nodeCount  = flag.Int("nodes", 5000, "nodes in the large cluster, each with 30 pods")
	pagedLists = flag.Bool("paged", false, "serve lists in pages, as before Kubernetes 1.34, and not as a stream")
	only       = flag.String("only", "", "measure only the `part`: cluster or node")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "guardbench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if !slices.Contains([]string{"", "cluster", "node"}, *only) {
		return fmt.Errorf("-only %q: use cluster or node", *only)
	}
	fmt.Println("| Measure | Target | Figure |\n|---|---|---|")
	if *only != "node" {
		dir, err := os.MkdirTemp("", "guardbench")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		binary, err := process.Build(dir)
		if err != nil {
			return err
		}
		if err := measureCluster(ctx, binary, dir); err != nil {
			return err
		}
	}
	if *only == "cluster" {
		return nil
	}
	return measureNode(ctx)
}

func row(measure, target, format string, args ...any) {
	fmt.Printf("| %s | %s | %s |\n", measure, target, fmt.Sprintf(format, args...))
}

// percentile returns milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	sorted := slices.Sorted(slices.Values(times))
	return sorted[(len(sorted)-1)*percent/100].Seconds() * 1000
}
