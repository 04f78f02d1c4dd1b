// Package guardserver runs one replica of the guard.
package guardserver

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/guard"
)

// Options are the command's flags.
type Options struct {
	Daemon     *daemon.Options
	HTTPS      *daemon.HTTPS
	Kubeconfig *nodes.Kubeconfig

	Mode, Lease, Advertise, StartupTaint, SkipFit string
}

// Run serves until ctx ends.
func Run(ctx context.Context, o Options) error {
	options, err := o.parse()
	if err != nil {
		return err
	}
	d, err := o.Daemon.Start(ctx, options.Name)
	if err != nil {
		return err
	}
	defer d.Close()
	listener, err := o.HTTPS.Listen(ctx, d.Logger)
	if err != nil {
		return err
	}
	defer listener.Close()
	if options.Address, err = advertised(ctx, o.Advertise, listener.Addr(), options.Cluster); err != nil {
		return err
	}
	options.Engine, options.Log, options.Logger, options.Metrics = d.Engine, d.Log, d.Logger, d.Registry
	options.Namespace, options.TLS = d.Namespace, listener.TLS
	g, err := guard.New(options)
	if err != nil {
		return err
	}
	d.Logger.Info("serving bindings", "address", listener.Addr().String(), "advertised", options.Address, "mode", o.Mode)
	return d.Serve(ctx, daemon.Service{
		Ready: func() error { return cmp.Or(d.PolicyReady(), g.Ready()) },
		Run: func(ctx context.Context) error {
			all, ctx := errgroup.WithContext(ctx)
			all.Go(func() error { return g.Run(ctx) })
			all.Go(func() error { return listener.Serve(ctx, g.Handler()) })
			return all.Wait()
		},
	})
}

func (o Options) parse() (guard.Options, error) {
	options := guard.Options{Mode: o.Mode, Lease: o.Lease, StartupTaint: o.StartupTaint, SkipFit: labels.Nothing()}
	options.Name, _ = os.Hostname() // In a pod, its name.
	if o.Mode != guard.Enforce && o.Mode != guard.DryRun {
		return options, fmt.Errorf("--mode %q: use %s or %s", o.Mode, guard.Enforce, guard.DryRun)
	}
	if faults := validation.IsDNS1123Subdomain(o.Lease); len(faults) > 0 {
		return options, fmt.Errorf("--lease %q is no valid name: %s", o.Lease, faults[0])
	}
	if o.StartupTaint != "" && len(validation.IsQualifiedName(o.StartupTaint)) > 0 {
		return options, fmt.Errorf("--startup-taint %q: give the taint's key alone, such as topokeeper.io/starting", o.StartupTaint)
	}
	var err error
	if strings.TrimSpace(o.SkipFit) != "" { // An empty selector would match every namespace.
		if options.SkipFit, err = labels.Parse(o.SkipFit); err != nil {
			return options, fmt.Errorf("--skip-fit-namespace-selector %q: %w; write it as for kubectl -l, such as team=research", o.SkipFit, err)
		}
	}
	if err := o.HTTPS.Validate(); err != nil {
		return options, err
	}
	options.Cluster, err = o.Kubeconfig.Config()
	return options, err
}

// advertised returns the address at which the other replica reaches this one.
func advertised(ctx context.Context, flag string, listening net.Addr, cluster *rest.Config) (string, error) {
	own, err := netip.ParseAddrPort(listening.String())
	if err != nil {
		return "", err
	}
	if ip, err := netip.ParseAddr(flag); err == nil {
		return netip.AddrPortFrom(ip, own.Port()).String(), nil
	}
	if flag != "" {
		host, port, err := net.SplitHostPort(flag)
		if err != nil || host == "" {
			return "", fmt.Errorf("--advertise-address %q: give this pod's IP, alone or with a port", flag)
		}
		return net.JoinHostPort(host, port), nil
	}
	if !own.Addr().IsUnspecified() {
		return own.String(), nil
	}
	server, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return "", err
	}
	// Connecting a UDP socket chooses the route, and sends nothing.
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")))
	if err != nil {
		return "", fmt.Errorf("finding this replica's own IP: %w; set --advertise-address", err)
	}
	defer conn.Close()
	local, err := netip.ParseAddrPort(conn.LocalAddr().String())
	return netip.AddrPortFrom(local.Addr(), own.Port()).String(), err
}
