// Package webhook is the command that serves the rules as an admission webhook.
package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies/webhook"
)

// Options holds the command's flags.
type Options struct {
	Daemon     *daemon.Options
	HTTPS      *daemon.HTTPS
	Kubeconfig *nodes.Kubeconfig
	// Kubernetes is empty if the API server is to be asked.
	Kubernetes, Kueue string
	Gates             []string
}

// Run serves until ctx ends.
func (o *Options) Run(ctx context.Context) error {
	if err := o.HTTPS.Validate(); err != nil {
		return err
	}
	name, _ := os.Hostname() // In a pod, its name.
	d, err := o.Daemon.Start(ctx, name)
	if err != nil {
		return err
	}
	defer d.Close()
	listener, err := o.HTTPS.Listen(ctx, d.Logger)
	if err != nil {
		return err
	}
	defer listener.Close()
	options := webhook.Options{Engine: d.Engine, Log: d.Log, Metrics: d.Registry}
	kubernetes, err := o.connect(ctx, &options, d.Logger)
	if err != nil {
		return err
	}
	if options.Cluster, err = objects.NewClusterWithKueue(kubernetes, o.Kueue, strings.Join(o.Gates, ",")); err != nil {
		return err
	}
	if unknown := options.Cluster.UnknownGates; len(unknown) > 0 {
		d.Logger.Warn("no built-in rule knows these gates; check their spelling", "gates", unknown)
	}
	d.Logger.Info("serving admission", "address", listener.Addr().String(), "kubernetes", options.Cluster.Version, "kueue", o.Kueue)
	return d.Serve(ctx, daemon.Service{Ready: d.PolicyReady, Run: func(ctx context.Context) error {
		return listener.Serve(ctx, webhook.Handler(options))
	}})
}

// connect gives the handler its view of the cluster, if there is one, and returns the version of Kubernetes.
func (o *Options) connect(ctx context.Context, handler *webhook.Options, logger *slog.Logger) (string, error) {
	config, err := o.Kubeconfig.ConfigIfAny()
	if err != nil {
		return "", err
	}
	if config == nil {
		logger.Info("no cluster to ask, so no Topology or training runtime is known")
		return cmp.Or(o.Kubernetes, objects.LatestKubernetes), nil
	}
	// Each read serves a request that the API server has already let through its own rate limits.
	config.WarningHandler, config.QPS = rest.NoWarnings{}, -1
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return "", err
	}
	handler.Client, handler.Topologies = client, webhook.WatchTopologies(ctx, dynamic.New(client), logger)
	if o.Kubernetes != "" {
		return o.Kubernetes, nil
	}
	version, err := serverVersion(ctx, client)
	if err != nil {
		return "", fmt.Errorf("asking the API server for its version: %w; set --kubernetes-version to start without it", err)
	}
	return version, nil
}

func serverVersion(ctx context.Context, client rest.Interface) (string, error) {
	data, err := client.Get().AbsPath("/version").Timeout(30 * time.Second).DoRaw(ctx)
	if err != nil {
		return "", err
	}
	var info kubeversion.Info
	if err := json.Unmarshal(data, &info); err != nil {
		return "", err
	}
	// A server that emulates an older version behaves as that one.
	if info.EmulationMajor != "" {
		return info.EmulationMajor + "." + strings.TrimSuffix(info.EmulationMinor, "+"), nil
	}
	return info.GitVersion, nil
}
