package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/webhook"
)

func init() { commands = append(commands, webhookCommand) }

func webhookCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "webhook", Short: "Serve the rules as an admission webhook", Args: cobra.NoArgs}
	d, kube, gates := decidingFlags(cmd), kubeconfigFlags(cmd), featureGatesFlag(cmd)
	addr := cmd.Flags().String("addr", ":8443", "address of /validate and /mutate")
	certFile := cmd.Flags().String("tls-cert-file", "", "PEM certificate; reloaded when it changes")
	keyFile := cmd.Flags().String("tls-key-file", "", "PEM key of the certificate")
	kubernetes := cmd.Flags().String("kubernetes-version", "", "the cluster's version, for its behavior and the gates' defaults (default: ask the API server)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *certFile == "" || *keyFile == "" {
			return errors.New("the API server calls webhooks over TLS only; set --tls-cert-file and --tls-key-file")
		}
		ctx := cmd.Context()
		name, _ := os.Hostname() // In a pod, its name.
		if err := d.start(ctx, name); err != nil {
			return err
		}
		defer d.close()
		tlsConfig, err := webhook.TLSConfig(*certFile, *keyFile, d.logger)
		if err != nil {
			return err
		}
		options := webhook.Options{Engine: d.engine, Log: d.log, Metrics: d.registry}
		config, err := kube.rest()
		switch {
		case err == nil:
			options.Cluster, options.Topologies, err = joinCluster(ctx, config, *kubernetes, strings.Join(*gates, ","), d.logger)
		case clientcmd.IsEmptyConfig(errors.Unwrap(err)):
			d.logger.Info("no cluster to ask, so no Topology is known")
			options.Cluster, err = policies.NewCluster(cmp.Or(*kubernetes, policies.LatestKubernetes), strings.Join(*gates, ","))
		}
		if err != nil {
			return err
		}
		if unknown := options.Cluster.UnknownGates; len(unknown) > 0 {
			d.logger.Warn("no built-in rule knows these gates; check their spelling", "gates", unknown)
		}

		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *addr)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --addr", err)
		}
		defer listener.Close()
		d.logger.Info("serving admission", "address", listener.Addr().String(), "kubernetes", options.Cluster.Version)
		ready := func() error {
			if state := d.engine.State(); !state.Ready {
				return fmt.Errorf("the policy is not loaded: %w", state.Err)
			}
			return nil
		}
		return d.serve(ctx, func() error { return nil }, ready, nil, func(ctx context.Context) error {
			return serveAdmission(ctx, listener, tlsConfig, webhook.Handler(options), d.logger)
		})
	}
	return cmd
}

// joinCluster asks for the server's version unless it is given, and starts to follow the Topologies.
func joinCluster(ctx context.Context, config *rest.Config, version, gates string, logger *slog.Logger) (policies.Cluster, webhook.Topologies, error) {
	config.WarningHandler = rest.NoWarnings{}
	if version == "" {
		var err error
		if version, err = serverVersion(ctx, config); err != nil {
			return policies.Cluster{}, nil, fmt.Errorf("asking the API server for its version: %w; set --kubernetes-version to start without it", err)
		}
	}
	cluster, err := policies.NewCluster(version, gates)
	if err != nil {
		return cluster, nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return cluster, nil, err
	}
	return cluster, webhook.WatchTopologies(ctx, client, logger), nil
}

func serverVersion(ctx context.Context, config *rest.Config) (string, error) {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return "", err
	}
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

// serveAdmission answers the requests under way before it returns.
func serveAdmission(ctx context.Context, listener net.Listener, config *tls.Config, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{
		Handler: handler, TLSConfig: config, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		// The API server waits for 30 s at most, and keeps an idle connection for 90 s.
		ReadTimeout: 30 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
