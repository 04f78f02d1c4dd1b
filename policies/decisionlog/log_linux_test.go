package decisionlog

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/topokeeper/topokeeper/policies/input"
)

const logChildVariable = "TOPOKEEPER_TEST_LOG_DIR"

// logChild returns a process that runs only this test, with dir in logChildVariable.
func logChild(t *testing.T, dir string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), logChildVariable+"="+dir)
	return child
}

func TestLogKeepsEveryDenialThroughAKill(t *testing.T) {
	if dir := os.Getenv(logChildVariable); dir != "" {
		l := Open(Options{Dir: dir})
		for i := 0; ; i++ {
			id := fmt.Sprint(os.Getpid(), "-", i)
			l.Record(context.Background(), podDecision("", id, input.Allow))
			l.Record(context.Background(), podDecision(id, id, input.Deny))
			fmt.Println(id) // As the runtime would hear it.
		}
	}
	dir := t.TempDir()
	var heard []string
	for _, killAt := range []int{1, 37, 200} {
		child := logChild(t, dir)
		out, err := child.StdoutPipe()
		if err == nil {
			err = child.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		for lines, n := bufio.NewScanner(out), 1; lines.Scan(); n++ {
			if heard = append(heard, lines.Text()); n == killAt {
				_ = child.Process.Kill()
			}
		}
		if err := child.Wait(); err == nil || err.Error() != "signal: killed" {
			t.Fatalf("the child ended with %v", err)
		}
		logged := loggedIDs(t, dir, Filter{Action: input.Deny})
		for _, id := range heard {
			if !slices.Contains(logged, id) {
				t.Fatalf("denial %s was heard and is not in the log", id)
			}
		}
	}
}

// fillDisk leaves no room in dir until the function that it returns is called.
// It needs a tmpfs there; with none, it lets no file of this process grow.
func fillDisk(t *testing.T, dir string, tmpfs bool) (free func() error) {
	if tmpfs {
		ballast := filepath.Join(dir, "ballast")
		if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); err == nil {
			t.Fatal("the disk did not fill")
		}
		return func() error { return os.Remove(ballast) }
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	return func() error { return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit) }
}

func TestLogOnAFullDisk(t *testing.T) {
	dir := os.Getenv(logChildVariable)
	if dir == "" {
		run := func(child *exec.Cmd) {
			if out, err := child.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		}
		run(logChild(t, t.TempDir()))
		if dir = t.TempDir(); syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m") == nil {
			defer func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) }()
			child := logChild(t, dir)
			child.Env = append(child.Env, logChildVariable+"_TMPFS=1")
			run(child)
		} else {
			t.Log("with no right to mount a tmpfs, only the limit on file size was tried")
		}
		return
	}

	l := openTestLog(t, Options{Dir: dir})
	<-l.verified
	l.Record(t.Context(), podDecision("before", "p", input.Deny))
	// The disk fills once under a running agent, and once before one starts.
	for round, want := range [][]string{{"before", "0"}, {"before", "0", "1"}} {
		if round == 1 {
			_ = l.Close()
		}
		free := fillDisk(t, dir, os.Getenv(logChildVariable+"_TMPFS") != "")
		if round == 1 {
			expectLogged(t, dir, Filter{}, "before", "0")
			l = openTestLog(t, Options{Dir: dir})
		}
		for range 20 {
			l.Record(t.Context(), podDecision("lost", "p", input.Deny))
		}
		if lost := lostEvents(l, lostStore); lost != 20 {
			t.Errorf("%d denials are counted as lost, want 20", lost)
		}
		if err := free(); err != nil {
			t.Fatal(err)
		}
		l.Record(t.Context(), podDecision(strconv.Itoa(round), "p", input.Deny))
		expectLogged(t, dir, Filter{}, want...)
	}
}
