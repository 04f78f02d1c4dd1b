// Package replica runs `topokeeper guard` on loopback, and calls it as the API server does.
package replica

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

// Replica is one guard, with a certificate of its own.
type Replica struct {
	// Cmd may be given more of an environment before it is started.
	*exec.Cmd
	// Dir is its state directory. Rules go into its folder "policies".
	Dir         string
	Certificate []byte

	address, metrics string
	client           *http.Client
}

// New prepares a replica in a new folder of parent.
func New(binary, kubeconfig, parent string, flags ...string) (*Replica, error) {
	dir, dirErr := os.MkdirTemp(parent, "guard")
	address, addressErr := apiserver.FreeAddress()
	metrics, metricsErr := apiserver.FreeAddress()
	certificate, key, certErr := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err := errors.Join(dirErr, addressErr, metricsErr, certErr); err != nil {
		return nil, err
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	log, err := os.Create(in("log"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	r := &Replica{
		Cmd: process.Command(binary, "", append([]string{
			"guard", "--kubeconfig=" + kubeconfig, "--addr=" + address, "--listen=" + metrics, "--state-dir=" + dir,
			"--tls-cert-file=" + in("tls.crt"), "--tls-key-file=" + in("tls.key"), "--policy-dir=" + in("policies"),
		}, flags...)...),
		Dir: dir, Certificate: certificate, address: address, metrics: metrics,
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	}
	r.Stdout, r.Stderr = log, log
	return r, errors.Join(err, os.WriteFile(in("tls.crt"), certificate, 0o600), os.WriteFile(in("tls.key"), key, 0o600), os.Mkdir(in("policies"), 0o755))
}

// End sends a signal, and returns how the process ended. It does nothing the second time.
func (r *Replica) End(signal syscall.Signal) error {
	if r.ProcessState != nil {
		return nil
	}
	return errors.Join(r.Process.Signal(signal), r.Wait())
}

// URL is where it serves bindings.
func (r *Replica) URL() string { return "https://" + r.address + "/bind" }

// Log returns what it has logged.
func (r *Replica) Log() string {
	log, _ := os.ReadFile(filepath.Join(r.Dir, "log"))
	return string(log)
}

// Ready returns the error of /readyz.
func (r *Replica) Ready(ctx context.Context) error {
	_, err := process.Get(ctx, r.metrics, "/readyz")
	return err
}

// Sum adds up the series whose name and labels, after "topokeeper_guard_", start with prefix.
func (r *Replica) Sum(ctx context.Context, prefix string) (sum float64) {
	page, _ := process.Get(ctx, r.metrics, "/metrics")
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "topokeeper_guard_"+prefix) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += value
		}
	}
	return sum
}

// Bind asks whether a pod may go to a node. It returns the message of a refusal, or "" for consent.
func (r *Replica) Bind(ctx context.Context, pod *corev1.Pod, node string) (refusal string, err error) {
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Kind: "Node", Name: node}}
	review := admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: pod.UID, Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Binding"}, Operation: admissionv1.Create,
			Namespace: pod.Namespace, Name: pod.Name, Object: runtime.RawExtension{Object: binding},
		},
	}
	body, err := json.Marshal(review)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL()+"?timeout=3s", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&review); err != nil || review.Response == nil {
		return "", errors.Join(fmt.Errorf("the guard answers %s", response.Status), err)
	}
	if review.Response.Allowed {
		return "", nil
	}
	return review.Response.Result.Message, nil
}
