// Package query is the read-only API through which the command line asks agents
// and webhooks what they know and what they decided.
//
// It has no authentication. The Unix socket is guarded by its mode, and the TCP
// listener by being on a pod's own loopback, where only a port-forward reaches it.
package query

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

const (
	// SocketName is the name of the socket in the state directory.
	SocketName = "query.sock"
	// Port is the port on a pod's loopback to which the command line forwards.
	Port = 9444
	// NodeHeader names, in each answer, the node that gave it.
	NodeHeader = "Topokeeper-Node"

	// maxRequest bounds a request's line and headers.
	maxRequest = 8 << 10
	// maxAnswering bounds the answers held in memory at once. Other requests wait.
	maxAnswering = 2
	// Timeout is how long one peer has to give one answer.
	Timeout = 20 * time.Second
)

// Server says where to listen and what to serve.
type Server struct {
	// StateDir holds the socket. There is none if it is empty.
	StateDir string
	// Loopback is a host:port on the loopback interface, or empty.
	Loopback string
	// Log, if set, is served at [DecisionsPath].
	Log *decisionlog.Log
	// Routes maps a path to the function whose result is served there as JSON.
	Routes map[string]func(context.Context) (any, error)
	Logger *slog.Logger
}

// Serve answers queries until ctx ends, and then returns nil. It fails at once if
// Loopback cannot be opened, or if the socket cannot and is the only listener.
func Serve(ctx context.Context, s Server) error {
	handlers := map[net.Listener]http.Handler{}
	handler := s.handler()
	if s.Loopback != "" {
		listener, err := listenLoopback(s.Loopback)
		if err != nil {
			return err
		}
		defer listener.Close()
		handlers[listener] = loopbackOnly(handler)
	}
	if s.StateDir != "" {
		listener, remove, err := listenSocket(s.StateDir)
		if err == nil {
			defer remove()
			handlers[listener] = handler
		} else {
			err = fmt.Errorf("%s: cannot serve queries: %w; --state-dir must be writable, with a path under 90 bytes", filepath.Join(s.StateDir, SocketName), err)
			if len(handlers) == 0 {
				return err
			}
			// A node with a full disk is one that people will want to ask.
			cmp.Or(s.Logger, slog.Default()).Warn("queries are served on loopback only", "error", err)
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	for listener, handler := range handlers {
		server := &http.Server{
			Handler:        handler,
			BaseContext:    func(net.Listener) context.Context { return ctx },
			MaxHeaderBytes: maxRequest,
			ReadTimeout:    Timeout,
			WriteTimeout:   Timeout,
			IdleTimeout:    time.Minute,
		}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	<-ctx.Done()
	return group.Wait()
}

func (s Server) handler() http.Handler {
	mux := http.NewServeMux()
	slots := make(chan struct{}, maxAnswering)
	route := func(path string, answer func(*http.Request) (any, error)) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			select {
			case slots <- struct{}{}:
				defer func() { <-slots }()
			case <-r.Context().Done():
				http.Error(w, "shutting down", http.StatusServiceUnavailable)
				return
			}
			if s.Log != nil {
				w.Header().Set(NodeHeader, s.Log.Node())
			}
			value, err := answer(r)
			if err == nil {
				w.Header().Set("Content-Type", "application/json")
				err = json.NewEncoder(w).Encode(value)
			}
			if _, bad := errors.AsType[badRequest](err); bad {
				http.Error(w, err.Error(), http.StatusBadRequest)
			} else if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	for path, answer := range s.Routes {
		route(path, func(r *http.Request) (any, error) { return answer(r.Context()) })
	}
	if s.Log != nil {
		route(DecisionsPath, func(r *http.Request) (any, error) {
			filter, err := parseFilter(r.URL.RawQuery)
			if err != nil {
				return nil, badRequest{err}
			}
			return s.Log.Query(r.Context(), filter)
		})
	}
	return mux
}

type badRequest struct{ error }

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func listenLoopback(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("--query-listen %q is not a loopback address, and queries are not authenticated; use 127.0.0.1:%d", address, Port)
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("--query-listen: %w", err)
	}
	return listener, nil
}

// loopbackOnly refuses a web page that has pointed its own name at 127.0.0.1.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = r.Host
		}
		if !isLoopback(host) {
			http.Error(w, "ask for localhost or a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// listenSocket binds in a private directory and renames the socket into place. So it is
// never open to others, and it replaces that of a predecessor, dead or alive, with no gap.
func listenSocket(dir string) (_ net.Listener, remove func(), _ error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	private, err := os.MkdirTemp(dir, ".")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(private)
	bound, path := filepath.Join(private, "s"), filepath.Join(dir, SocketName)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: bound})
	if err != nil {
		return nil, nil, err
	}
	listener.SetUnlinkOnClose(false)
	ours, err := os.Lstat(bound)
	if err == nil {
		err = os.Chmod(bound, 0o600)
	}
	if err == nil {
		err = os.Rename(bound, path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return listener, func() {
		// By now the name may be a successor's.
		if current, err := os.Lstat(path); err == nil && os.SameFile(ours, current) {
			_ = os.Remove(path)
		}
	}, nil
}
