// Command demo runs the real binary against simulated two-socket nodes, and shows
// what it prints. It fails if the agent or the guard does not do what the text says.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/test/process"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := process.Build(dir)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 4*time.Minute)
	defer cancel()
	if err := showAgent(ctx, out, binary); err != nil {
		return err
	}
	fmt.Fprint(out, "\n== The guard saves a pod. The API server is a stand-in, and this demo plays the scheduler.\n\n")
	return showGuard(ctx, out, binary, dir)
}

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
}
