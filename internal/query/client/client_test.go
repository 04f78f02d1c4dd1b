package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies"
)

// stateDir is short enough for a socket, as t.TempDir may not be.
func stateDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "query")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

// serve starts a server that answers /name with name, and returns once it does.
func serve(t *testing.T, name string, s query.Server) (stop func()) {
	t.Helper()
	s.Routes = map[string]func(context.Context) (any, error){
		"/name":  func(context.Context) (any, error) { return name, nil },
		"/fails": func(context.Context) (any, error) { return nil, errors.New("the kubelet is away") },
		"/huge":  func(context.Context) (any, error) { return strings.Repeat("x", maxAnswer), nil },
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- query.Serve(ctx, s) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	await(t, name+" to answer", func() bool { return get[string](ctx, Local(s.StateDir), "/name").Value == name })
	return stop
}

func openLog(t *testing.T, dir, node string) *policies.Log {
	log := policies.OpenLog(policies.LogOptions{Dir: dir, Node: node})
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func TestSocketPassesFromOneAgentToTheNext(t *testing.T) {
	dir := stateDir(t)
	socket := filepath.Join(dir, query.SocketName)
	stopOld := serve(t, "old", query.Server{StateDir: dir})
	stopNew := serve(t, "new", query.Server{StateDir: dir, Log: openLog(t, "", "gpu-1")})
	stopOld()
	if diff := cmp.Diff([]Answer[string]{{Node: "gpu-1", Value: "new"}}, Ask[string](t.Context(), []Peer{Local(dir)}, "/name")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v; want mode 0600", info, err)
	}
	stopNew()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestErrorsAndLimits(t *testing.T) {
	dir := stateDir(t)
	serve(t, "a", query.Server{StateDir: dir, Log: openLog(t, dir, "a")})
	for path, want := range map[string]string{
		"/fails":                             "the kubelet is away",
		"/unknown":                           "/unknown is not served",
		"/huge":                              "larger than 32 MiB",
		"/name":                              "unreadable answer",
		query.DecisionsPath + "?limit=1001":  "1 to 1000",
		query.DecisionsPath + "?since=today": "since: ",
		query.DecisionsPath + "?colour=red":  `unknown filter "colour"`,
		query.DecisionsPath + "?pod=" + strings.Repeat("p", 513):    "at most 512 bytes",
		query.DecisionsPath + "?pod=" + strings.Repeat("p", 32<<10): "431",
	} {
		if err := get[policies.Page](t.Context(), Local(dir), path).Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v, want an error with %q", path, err, want)
		}
	}
}

func TestLoopback(t *testing.T) {
	// An ended context keeps these from being served, should one be accepted.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "9444"} {
		if err := query.Serve(ended, query.Server{Loopback: address}); err == nil || !strings.Contains(err.Error(), "not a loopback address") {
			t.Errorf("%q gave %v", address, err)
		}
	}

	address := freeAddress(t)
	serve(t, "a", query.Server{StateDir: stateDir(t), Loopback: address})
	for _, tc := range []struct {
		method, host string
		want         int
	}{{"GET", "localhost:1", 200}, {"GET", "[::1]:1", 200}, {"GET", "rebound.example", 403}, {"POST", "localhost", 405}} {
		request, _ := http.NewRequestWithContext(t.Context(), tc.method, "http://"+address+"/name", nil)
		request.Host = tc.host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.StatusCode != tc.want {
			t.Errorf("%v gave %s: %s", tc, response.Status, body)
		}
	}
}

func TestLoopbackIsServedWithoutASocket(t *testing.T) {
	blocked := filepath.Join(stateDir(t), "file")
	if err := os.WriteFile(blocked, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := query.Serve(t.Context(), query.Server{StateDir: blocked}); err == nil || !strings.Contains(err.Error(), "must be writable") {
		t.Errorf("with no other listener it gave %v", err)
	}
	address := freeAddress(t)
	go func() { _ = query.Serve(t.Context(), query.Server{StateDir: blocked, Loopback: address}) }()
	peer := newPeer("a", func(context.Context) (net.Conn, error) { return net.Dial("tcp", address) })
	await(t, "an answer", func() bool { return strings.Contains(get[string](t.Context(), peer, "/").Err.Error(), "not served") })
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestAskIsParallelAndBounded(t *testing.T) {
	var mu sync.Mutex
	dialing, most, full := 0, 0, make(chan struct{})
	release := sync.OnceFunc(func() { close(full) })
	var peers []Peer
	for i := range 3 * fanout.Limit {
		peers = append(peers, newPeer(string(rune(0x200-i)), func(context.Context) (net.Conn, error) {
			mu.Lock()
			dialing++
			if most = max(most, dialing); most == fanout.Limit {
				time.AfterFunc(20*time.Millisecond, release)
			}
			mu.Unlock()
			<-full
			mu.Lock()
			defer mu.Unlock()
			dialing--
			return nil, io.ErrClosedPipe
		}))
	}
	answers := Ask[string](t.Context(), peers, "/name")
	if most != fanout.Limit || answers[0].Node != peers[len(peers)-1].Node || !errors.Is(answers[0].Err, io.ErrClosedPipe) {
		t.Errorf("%d were asked at once, and the first answer is %v", most, answers[0])
	}
}
