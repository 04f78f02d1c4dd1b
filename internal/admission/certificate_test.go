package admission

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"
)

func TestCertificateIsReloaded(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "tls.crt"), filepath.Join(t.TempDir(), "tls.key")
	write := func(file string, data []byte) {
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	generate := func(host string) (certPEM, keyPEM []byte) {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		return certPEM, keyPEM
	}
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, nil))
	if _, err := TLSConfig(certFile, keyFile, logger); err == nil {
		t.Fatal("started without a certificate")
	}
	certPEM, keyPEM := generate("first")
	write(certFile, certPEM)
	write(keyFile, keyPEM)
	config, err := TLSConfig(certFile, keyFile, logger)
	if err != nil {
		t.Fatal(err)
	}
	serves := func(want string) {
		t.Helper()
		if got, err := config.GetCertificate(nil); err != nil || got.Leaf.VerifyHostname(want) != nil {
			t.Fatalf("not serving the certificate for %s: %v", want, err)
		}
	}

	certPEM, keyPEM = generate("second")
	write(certFile, certPEM)
	serves("first")
	serves("first")
	write(keyFile, keyPEM)
	serves("second")
	if n := strings.Count(log.String(), "keeping the previous certificate"); n != 1 {
		t.Errorf("the mismatch was logged %d times, want once", n)
	}
}
