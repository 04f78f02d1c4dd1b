package kubelet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

const (
	configzTimeout = 3 * time.Second
	maxConfigz     = 1 << 20
)

// errRefused marks an answer from configz that asking again will not change.
var errRefused = errors.New("refused")

// configz asks the kubelet at uri, or through the API server, what it runs with.
func (s *ConfigSource) configz(ctx context.Context, uri *url.URL) (Config, error) {
	var transport http.RoundTripper
	var err error
	right := "get on nodes/configz, which kubelets honour from 1.33"
	if s.ViaProxy {
		if uri, _, err = rest.DefaultServerUrlFor(s.Cluster); err != nil {
			return Config{}, err
		}
		uri, right = uri.JoinPath("/api/v1/nodes", s.Node, "proxy/configz"), "get on nodes/proxy"
		transport, err = rest.TransportFor(s.Cluster)
	} else {
		transport, err = s.kubeletTransport(uri.Hostname())
	}
	var document []byte
	if err == nil {
		document, err = getConfigz(ctx, transport, uri, right)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", uri.Redacted(), err)
	}
	return decodeConfig(document, uri.Redacted())
}

func getConfigz(ctx context.Context, transport http.RoundTripper, uri *url.URL, right string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, configzTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, uri.String(), nil)
	if err != nil {
		return nil, err
	}
	// A bare round trip follows no redirect, which would carry the token elsewhere.
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed:
		return nil, fmt.Errorf("%w with %s (it needs %s)", errRefused, response.Status, right)
	default:
		return nil, errors.New(response.Status)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxConfigz))
	if err != nil {
		return nil, err
	}
	return findConfiguration(data)
}

func (s *ConfigSource) kubeletTransport(host string) (http.RoundTripper, error) {
	cluster := &rest.Config{}
	if s.Cluster != nil {
		cluster = rest.CopyConfig(s.Cluster)
	}
	if _, err := os.Stat(s.TokenFile); err == nil {
		cluster.BearerToken, cluster.BearerTokenFile = "", s.TokenFile
	}
	base, err := rest.TLSConfigFor(cluster)
	if err != nil {
		return nil, err
	}
	// The standard check is off only because it cannot accept a pinned certificate. verify does both.
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}
	roots := x509.NewCertPool()
	if base != nil {
		config.GetClientCertificate = base.GetClientCertificate
		if base.RootCAs != nil {
			roots = base.RootCAs.Clone()
		}
	}
	if s.CAFile != "" {
		authorities, err := cert.CertsFromFile(s.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--kubelet-ca-file: %w", err)
		}
		for _, authority := range authorities {
			roots.AddCert(authority)
		}
	}
	config.VerifyConnection = func(state tls.ConnectionState) error { return s.verify(state.PeerCertificates, roots, host) }
	return rest.HTTPWrappersForConfig(cluster, &http.Transport{TLSClientConfig: config, DisableKeepAlives: true})
}

// verify accepts the kubelet's own certificate, or one for this node from one of roots.
func (s *ConfigSource) verify(chain []*x509.Certificate, roots *x509.CertPool, host string) error {
	if s.isKubeletsOwn(chain[0]) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if chain[0].VerifyHostname(s.Node) == nil {
		options.DNSName = s.Node
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("%w: its certificate is not pki/kubelet.crt or pki/kubelet-server-current.pem, nor from the cluster's CA or --kubelet-ca-file: %w", errRefused, err)
	}
	return nil
}

// isKubeletsOwn says whether a certificate is the very one in the kubelet's directory.
// That one may be self-signed, have no IP address and have expired.
func (s *ConfigSource) isKubeletsOwn(certificate *x509.Certificate) bool {
	if s.Dir == "" {
		return false
	}
	for _, name := range []string{"kubelet.crt", "kubelet-server-current.pem"} {
		// A rotated certificate is a link with an absolute target, which dangles where the directory is mounted elsewhere.
		if target, err := os.Readlink(filepath.Join(s.Dir, "pki", name)); err == nil && name != "kubelet.crt" {
			name = filepath.Base(target)
		}
		if own, err := cert.CertsFromFile(filepath.Join(s.Dir, "pki", name)); err == nil && own[0].Equal(certificate) {
			return true
		}
	}
	return false
}
