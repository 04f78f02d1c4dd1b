//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/test/process"
)

// running is a process under measurement.
type running struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func spawn(cmd *exec.Cmd, logPath string) (*running, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// As in the chart. Without it, Go's memory would depend on the machine that measures.
	cmd.Env = append(cmd.Env, "GOMAXPROCS=2")
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r := &running{cmd, logPath, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // It is killed in the end.
		close(r.ended)
	}()
	return r, nil
}

func (r *running) stop() {
	if r != nil {
		_ = r.cmd.Process.Kill() // It may have been stopped before.
		<-r.ended
	}
}

func (r *running) lastWords() []byte {
	log, _ := os.ReadFile(r.log)
	return log[max(0, len(log)-2000):]
}

// cpu returns the process's CPU time to the nanosecond. /proc has it only in ticks.
func (r *running) cpu() (time.Duration, error) {
	const schedClock = 2 // As clock_getcpuclockid(3) builds the ID.
	var used unix.Timespec
	err := unix.ClockGettime(int32(^r.cmd.Process.Pid<<3|schedClock), &used)
	return time.Duration(used.Nano()), err
}

// memory returns a field of /proc/PID/status, such as VmHWM, in bytes.
func (r *running) memory(field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	var kB int64
	_, value, _ := strings.Cut(string(status), "\n"+field+":")
	_, err = fmt.Sscan(value, &kB)
	return kB << 10, err
}

// launch starts the exporter on a node that has no object, and returns how long it took for a right one to appear.
func (s *stage) launch(ctx context.Context, kubeconfig string) (time.Duration, error) {
	s.running.stop()
	if err := s.api.NRTs().Delete(ctx, s.name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return 0, err
	}
	cmd := process.Command(s.exporter.path, s.name, append(s.exporter.args(s), "--kubeconfig="+kubeconfig)...)
	cmd.Dir = s.node.Dir
	cmd.Env = append(cmd.Env, "HOME="+s.node.Dir, "KUBERNETES_NAMESPACE=default")
	begin := time.Now()
	var err error
	if s.running, err = spawn(cmd, s.node.Path("log")); err != nil {
		return 0, err
	}
	prompting, published := context.WithCancel(ctx)
	defer published()
	if s.exporter.prompt != nil {
		// If prompting fails, so does the wait below.
		go wait.UntilWithContext(prompting, func(context.Context) { _ = s.exporter.prompt(s) }, 50*time.Millisecond)
	}
	first, err := s.awaitRight(ctx, begin)
	if err == nil && s.exporter.isAgent {
		err = s.awaitEverythingOn(ctx)
	}
	return first.at.Sub(begin), err
}

// awaitEverythingOn makes sure that no figure is taken of an agent that is doing only part of its job.
func (s *stage) awaitEverythingOn(ctx context.Context) error {
	var lacking error
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, false, func(ctx context.Context) (bool, error) {
		answer := client.Ask[struct{ Sources []query.Source }](ctx, s.peer(), query.StatusPath)[0]
		lacking = answer.Err
		for _, source := range answer.Value.Sources {
			if !source.OK && !source.Off {
				lacking = errors.Join(lacking, fmt.Errorf("%s: %s", source.Name, source.Detail))
			}
		}
		return lacking == nil, nil
	})
	if err != nil {
		return errors.Join(err, lacking)
	}
	return nil
}

func (s *stage) peer() []client.Peer { return []client.Peer{client.Local(s.node.Path("state"))} }

// sum adds up the series on a page of metrics that have the name, and all the fragments in their labels.
func sum(page, name string, fragments ...string) (total float64) {
	for line := range strings.Lines(page) {
		lacks := func(fragment string) bool { return !strings.Contains(line, fragment) }
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && !slices.ContainsFunc(fragments, lacks) {
			var value float64
			if _, err := fmt.Sscan(line[strings.LastIndexByte(line, ' '):], &value); err == nil {
				total += value
			}
		}
	}
	return total
}
