// Package client asks agents and webhooks over the query API: through a socket on the node, or by port-forward.
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// maxAnswer bounds what is read from one peer.
const maxAnswer = 32 << 20

// Peer is an agent or webhook that can be asked. It keeps its connection for a few seconds after an answer.
type Peer struct {
	// Node is the agent's node, or "webhook/" or "guard/" and the pod's name. For a socket it is the
	// state directory, as only an answer tells the node.
	Node string
	// Namespace is that of its pod, where that is known.
	Namespace string

	stateDir string
	client   *http.Client
	// timeout is zero for the default.
	timeout time.Duration
	// err is why it cannot be asked.
	err error
}

func newPeer(node string, dial func(context.Context) (net.Conn, error)) Peer {
	return Peer{Node: node, client: &http.Client{
		Transport: &http.Transport{
			DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
			IdleConnTimeout:    5 * time.Second,
			DisableCompression: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Local returns the process that serves the socket in a state directory.
func Local(stateDir string) Peer {
	peer := newPeer(stateDir, func(ctx context.Context) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(stateDir, query.SocketName))
		if err != nil {
			return nil, fmt.Errorf("%w; check that an agent runs with this --state-dir, and ask as its user", err)
		}
		return conn, nil
	})
	peer.stateDir = stateDir
	return peer
}

// Answer is what one peer said, or why it did not.
type Answer[T any] struct {
	Node  string
	Value T
	Err   error
}

// Ask gets path from all peers, several at a time, and returns an answer for each, sorted by node.
func Ask[T any](ctx context.Context, peers []Peer, path string) []Answer[T] {
	answers := make([]Answer[T], len(peers))
	fanout.Each(len(peers), func(i int) { answers[i] = get[T](ctx, peers[i], path) })
	slices.SortStableFunc(answers, func(a, b Answer[T]) int { return cmp.Compare(a.Node, b.Node) })
	return answers
}

// Page returns one page of the peer's log. A state directory is read directly, so that no agent need run.
func (p Peer) Page(ctx context.Context, f decisionlog.Filter) (decisionlog.Page, error) {
	if p.stateDir != "" {
		return decisionlog.Read(ctx, p.stateDir, f)
	}
	answer := get[decisionlog.Page](ctx, p, query.DecisionsURL(f))
	return answer.Value, answer.Err
}

func get[T any](ctx context.Context, peer Peer, path string) Answer[T] {
	answer := Answer[T]{Node: peer.Node}
	header, body, err := peer.fetch(ctx, path)
	if node := header.Get(query.NodeHeader); node != "" && peer.stateDir != "" {
		answer.Node = node
	}
	if answer.Err = err; err == nil {
		if err := json.Unmarshal(body, &answer.Value); err != nil {
			answer.Err = fmt.Errorf("unreadable answer: %w; use the same version of topokeeper as the agent", err)
		}
	}
	return answer
}

func (p Peer) fetch(ctx context.Context, path string) (http.Header, []byte, error) {
	if p.err != nil {
		return nil, nil, p.err
	}
	timeout := cmp.Or(p.timeout, query.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return nil, nil, err
	}
	response, err := p.client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The URL is made up, and would mislead.
	}
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case err != nil:
	case len(body) > maxAnswer:
		err = fmt.Errorf("the answer is larger than %d MiB", maxAnswer>>20)
	case response.StatusCode == http.StatusNotFound:
		err = fmt.Errorf("%s is not served; use the same version of topokeeper as the agent", request.URL.Path)
	case response.StatusCode != http.StatusOK:
		err = errors.New(cmp.Or(strings.TrimSpace(string(body[:min(len(body), 1024)])), response.Status))
	}
	return response.Header, body, err
}
