package query

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// forward connects to [Port] in the pod whose portforward subresource is target. It uses the
// stream directly: a local listener, as kubectl has, would be open to this machine's other users.
func forward(ctx context.Context, config *rest.Config, target *url.URL) (net.Conn, error) {
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	dialer := portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	// The dialer takes no context. net/http does not wait for it past the request's deadline.
	session, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, fmt.Errorf("port-forward: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = session.Close() })
	defer stop()
	conn, err := openStreams(session)
	if err != nil {
		_ = session.Close()
		return nil, fmt.Errorf("port-forward: %w", err)
	}
	return conn, nil
}

func openStreams(session httpstream.Connection) (net.Conn, error) {
	create := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(Port))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(header)
	}
	problems, err := create(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	_ = problems.Close() // Only our half, on which nothing is sent.
	data, err := create(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}

	// A pipe gives the stream the deadlines and addresses that a net.Conn must have.
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(data, far)
		_ = data.Reset()
		_ = session.Close()
	}()
	go func() {
		_, _ = io.Copy(far, data)
		time.AfterFunc(problemWait, func() { _ = far.Close() })
	}()
	conn := &forwarded{Conn: near}
	go func() {
		if message, _ := io.ReadAll(io.LimitReader(problems, 1024)); len(message) > 0 {
			conn.fail(fmt.Errorf("%s; check that the pod runs with --query-listen=127.0.0.1:%d", message, Port))
			_ = far.Close()
		}
	}()
	return conn, nil
}

// problemWait is how long the kubelet has to say why it ended the data stream.
const problemWait = 200 * time.Millisecond

// forwarded reports the kubelet's reason in place of a bare EOF.
type forwarded struct {
	net.Conn
	mu  sync.Mutex
	err error
}

func (f *forwarded) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
}

func (f *forwarded) explain(n int, err error) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil && f.err != nil {
		err = f.err
	}
	return n, err
}

func (f *forwarded) Read(p []byte) (int, error)  { return f.explain(f.Conn.Read(p)) }
func (f *forwarded) Write(p []byte) (int, error) { return f.explain(f.Conn.Write(p)) }
