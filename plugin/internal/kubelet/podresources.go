// Package kubelet reads what the kubelet has promised: its podresources API, its checkpoints and its configuration.
package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

const (
	// All of the kubelet's clients share 100 calls a second. Rate and burst add up to our 30.
	callRate, callBurst = 24, 6
	callsPerRead        = 2
	callTimeout         = 3 * time.Second
	maxAnswer           = 64 << 20
)

// podResources is a client of the kubelet's podresources socket.
type podResources struct {
	socket  string
	conn    *grpc.ClientConn
	client  podresources.PodResourcesListerClient
	codec   *listCodec
	limiter *rate.Limiter
	// dials counts the connections made. When it grows, the kubelet may have restarted.
	dials atomic.Int64
}

// dial returns at once. The connection is made, and made again, in the background.
func dial(socket string) (*podResources, error) {
	p := &podResources{socket: socket, codec: newListCodec(), limiter: rate.NewLimiter(callRate, callBurst)}
	connect := func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if err == nil {
			p.dials.Add(1)
		}
		return conn, err
	}
	var err error
	p.conn, err = grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(connect),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: callTimeout,
		}))
	p.client = podresources.NewPodResourcesListerClient(p.conn)
	return p, err
}

// watch calls changed whenever the connection is lost or made, and closes it when ctx ends.
func (p *podResources) watch(ctx context.Context, changed func()) {
	defer p.conn.Close()
	for state := p.conn.GetState(); p.conn.WaitForStateChange(ctx, state); {
		was := state
		if state = p.conn.GetState(); state == connectivity.Idle {
			p.conn.Connect()
		}
		if was == connectivity.Ready || state == connectivity.Ready {
			changed()
		}
	}
}

// read returns both of the kubelet's answers, or neither.
func (p *podResources) read(ctx context.Context) (offered *podresources.AllocatableResourcesResponse, pods []*podresources.PodResources, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var calls errgroup.Group
	calls.Go(func() (err error) {
		offered, err = p.client.GetAllocatableResources(ctx, &podresources.AllocatableResourcesRequest{})
		return err
	})
	list, err := p.client.List(ctx, &podresources.ListPodResourcesRequest{}, grpc.ForceCodecV2(p.codec))
	if err := cmp.Or(err, calls.Wait()); err != nil {
		return nil, nil, fmt.Errorf("%s: %w; check that the kubelet runs and that --podresources-socket names its socket", p.socket, err)
	}
	return offered, list.GetPodResources(), nil
}
