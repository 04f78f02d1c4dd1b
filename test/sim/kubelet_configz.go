package sim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net/http"
	"path/filepath"
	"time"
)

// Configz returns the URL of the kubelet's configuration.
func (k *Kubelet) Configz() string { return "https://" + k.address + "/configz" }

// serveConfigz uses the certificate that a long-lived kubelet has: self-signed, without an IP address, and expired.
func (k *Kubelet) serveConfigz() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(2), DNSNames: []string{"sim"}, NotBefore: time.Now().AddDate(-2, 0, 0), NotAfter: time.Now().AddDate(-1, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return err
	}
	if err := replaceFile(filepath.Join(k.Dir, "pki/kubelet.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})); err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", k.address, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
	if err != nil {
		return err
	}
	k.address = listener.Addr().String()
	k.configz = &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if state := k.State(); state.ConfigzStatus != 0 {
			w.WriteHeader(state.ConfigzStatus)
		} else {
			_ = json.NewEncoder(w).Encode(object{"kubeletconfig": configuration(state)}) // It fails only if the client has gone.
		}
	})}
	go k.configz.Serve(listener) //nolint:errcheck // It ends when the server is closed.
	return nil
}
