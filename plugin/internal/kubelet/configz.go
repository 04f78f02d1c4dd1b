package kubelet

import (
	"bytes"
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

// ConfigSource finds the kubelet's configuration.
type ConfigSource struct {
	// URI is https://host:port/configz or file:///path. If it is empty, only Dir is tried.
	URI string
	// Dir is the kubelet's directory, or empty.
	Dir  string
	Node string
	// Cluster gives the CA and the credentials. It may be nil.
	Cluster *rest.Config
	// TokenFile, if it exists, takes the place of Cluster's token.
	TokenFile string
}

// check refuses a URI that could never be read.
func (s *ConfigSource) check() error {
	uri, err := url.Parse(s.URI)
	if err != nil || s.URI != "" && uri.Scheme != "https" && uri.Scheme != "file" {
		return errors.New("--kubelet-config-uri must be https://host:10250/configz or file:///path")
	}
	return nil
}

// read returns the configuration. If configz fails, it reads config.yaml in the kubelet's
// directory and says so in the Note. That file can differ from what the kubelet runs with, so
// when insist is set it does so only if the kubelet refuses, and not if it is merely unreachable.
func (s *ConfigSource) read(ctx context.Context, insist bool) (Config, error) {
	const remedy = "set --kubelet-config-uri to the kubelet's configz, or to file:// and its configuration file"
	uri, err := url.Parse(s.URI)
	if err != nil {
		return Config{}, err
	}
	if uri.Scheme == "file" {
		config, err := readConfigFile(filepath.Clean(uri.Host + uri.Path))
		if err != nil {
			return Config{}, fmt.Errorf("%w; %s", err, remedy)
		}
		return config, nil
	}
	cause := errors.New("no address for configz, as NODE_ADDRESS is not set")
	if s.URI != "" {
		config, err := s.configz(ctx, uri)
		if err == nil {
			return config, nil
		}
		if cause = fmt.Errorf("%s: %w", uri.Redacted(), err); insist && !errors.Is(err, errRefused) {
			return Config{}, cause
		}
	}
	if s.Dir == "" {
		return Config{}, fmt.Errorf("%w; %s", cause, remedy)
	}
	config, err := readConfigFile(filepath.Join(s.Dir, "config.yaml"))
	if err != nil {
		return Config{}, fmt.Errorf("%w; and %w; %s", cause, err, remedy)
	}
	config.Note = fmt.Sprintf("read %s, which misses the kubelet's flags and drop-ins, because: %v", config.Source, cause)
	return config, nil
}

func (s *ConfigSource) configz(ctx context.Context, uri *url.URL) (Config, error) {
	transport, err := s.transport(uri.Hostname())
	if err != nil {
		return Config{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, configzTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, uri.String(), nil)
	if err != nil {
		return Config{}, err
	}
	// A bare round trip follows no redirect, which would carry the token elsewhere.
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Config{}, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed:
		return Config{}, fmt.Errorf("%w with %s (it needs get on nodes/configz, which kubelets honour from 1.33)", errRefused, response.Status)
	default:
		return Config{}, errors.New(response.Status)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxConfigz))
	if err != nil {
		return Config{}, err
	}
	var config Config
	if err := config.merge(data); err != nil {
		return Config{}, err
	}
	return config, config.complete(uri.Redacted())
}

func (s *ConfigSource) transport(host string) (http.RoundTripper, error) {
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
			roots = base.RootCAs
		}
	}
	config.VerifyConnection = func(state tls.ConnectionState) error { return s.verify(state.PeerCertificates, roots, host) }
	return rest.HTTPWrappersForConfig(cluster, &http.Transport{TLSClientConfig: config, DisableKeepAlives: true})
}

// verify accepts a certificate from the cluster's CA, or the very one in the kubelet's directory.
// That one is usually self-signed, has no IP address and may have expired.
func (s *ConfigSource) verify(chain []*x509.Certificate, roots *x509.CertPool, host string) error {
	if s.Dir != "" {
		pinned, err := cert.CertsFromFile(filepath.Join(s.Dir, "pki", "kubelet.crt"))
		if err == nil && bytes.Equal(pinned[0].Raw, chain[0].Raw) {
			return nil
		}
	}
	options := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if chain[0].VerifyHostname(s.Node) == nil {
		options.DNSName = s.Node
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("%w: its certificate is not pki/kubelet.crt, nor from the cluster's CA: %w", errRefused, err)
	}
	return nil
}
