package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/internal/admission"
	"github.com/topokeeper/topokeeper/policies/webhook"
)

// HTTPS holds the flags of a server that the API server calls.
type HTTPS struct{ Addr, CertFile, KeyFile string }

// HTTPSFlags adds them to cmd. Routes names what is served, for the help.
func HTTPSFlags(cmd *cobra.Command, routes string) *HTTPS {
	h := &HTTPS{}
	cmd.Flags().StringVar(&h.Addr, "addr", ":8443", "address of "+routes)
	cmd.Flags().StringVar(&h.CertFile, "tls-cert-file", "", "PEM certificate; reloaded when it changes")
	cmd.Flags().StringVar(&h.KeyFile, "tls-key-file", "", "PEM key of the certificate")
	return h
}

// Validate reports missing flags. Call it before [Options.Start], which creates files.
func (h *HTTPS) Validate() error {
	if h.CertFile == "" || h.KeyFile == "" {
		return errors.New("the API server calls webhooks over TLS only; set --tls-cert-file and --tls-key-file")
	}
	return nil
}

// Listener is an open port with its certificate.
type Listener struct {
	net.Listener
	// TLS follows the certificate's files.
	TLS    *tls.Config
	logger *slog.Logger
}

// Listen loads the certificate and opens the port.
func (h *HTTPS) Listen(ctx context.Context, logger *slog.Logger) (*Listener, error) {
	config, err := webhook.TLSConfig(h.CertFile, h.KeyFile, logger)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", h.Addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --addr", err)
	}
	return &Listener{listener, config, logger}, nil
}

// Serve runs handler until ctx ends, and answers the requests under way before it returns.
func (l *Listener) Serve(ctx context.Context, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, TLSConfig: l.TLS, ErrorLog: slog.NewLogLogger(l.logger.Handler(), slog.LevelWarn),
		// The API server waits for 30 s at most, and keeps an idle connection for 90 s.
		ReadTimeout: 30 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ConnContext: admission.NoteConnection,
		// Requests that wait for their turn must not fill the connection's window, or those being read would stall.
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 32, MaxReceiveBufferPerStream: 64 << 10, MaxReceiveBufferPerConnection: 3 << 20},
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.ServeTLS(l.Listener, "", "") }()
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
