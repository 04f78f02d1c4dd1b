package admission

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// TLSConfig serves the certificate in two files, as they are at each handshake. While they
// are unreadable or do not match, as in the middle of a renewal, the last good pair stays.
func TLSConfig(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	pair := &keyPair{certFile: certFile, keyFile: keyFile}
	if err := pair.load(); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	failing := false
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			mu.Lock()
			defer mu.Unlock()
			err := pair.load()
			if err != nil && !failing {
				logger.Warn("keeping the previous certificate", "error", err)
			}
			failing = err != nil
			return pair.good, nil
		},
	}, nil
}

type keyPair struct {
	certFile, keyFile string
	// certPEM and keyPEM are what good was parsed from.
	certPEM, keyPEM []byte
	good            *tls.Certificate
}

func (p *keyPair) load() error {
	certPEM, certErr := os.ReadFile(p.certFile)
	keyPEM, keyErr := os.ReadFile(p.keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return fmt.Errorf("%w; point --tls-cert-file and --tls-key-file at a PEM certificate and its key", err)
	}
	if p.good != nil && bytes.Equal(certPEM, p.certPEM) && bytes.Equal(keyPEM, p.keyPEM) {
		return nil
	}
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s and %s: %w; they must hold a PEM certificate and its key", p.certFile, p.keyFile, err)
	}
	p.certPEM, p.keyPEM, p.good = certPEM, keyPEM, &parsed
	return nil
}
