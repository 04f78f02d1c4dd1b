package guard

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// forwardedHeader has how long the binding may still wait. It also keeps two replicas
	// that each think the other decides from passing a request back and forth.
	forwardedHeader = "Topokeeper-Forwarded"
	// statusHeld is the deciding replica's early word that the binding cannot go ahead as things stand.
	statusHeld = http.StatusProcessing
)

var errLostWhileHeld = errors.New("the deciding replica held the binding, and gave no answer in time")

// forwarder passes requests to the holder of the Lease.
type forwarder struct {
	lease  *lease
	client *http.Client
}

func newForwarder(l *lease) *forwarder {
	return &forwarder{l, &http.Client{Transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: time.Second}).DialContext,
		MaxIdleConnsPerHost: maxWaiters, IdleConnTimeout: time.Minute,
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS12,
			// The certificate names the Service and not the pod, so the holder puts its hash in the Lease instead.
			InsecureSkipVerify: true,
			VerifyConnection: func(state tls.ConnectionState) error {
				if got := certificateHash(state.PeerCertificates[0].Raw); got != l.holder().certificate && got != l.ownCertificate() {
					return errors.New("its certificate is not the one in the Lease")
				}
				return nil
			},
		},
	}}}
}

func (f *forwarder) forward(ctx context.Context, request *admissionv1.AdmissionRequest, t timing) (*admissionv1.AdmissionResponse, error) {
	ctx, cancel := context.WithDeadline(ctx, t.before(forwardMargin))
	defer cancel()
	var held atomic.Bool
	trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
		held.Store(status == statusHeld)
		return nil
	}}
	response, err := f.send(httptrace.WithClientTrace(ctx, trace), f.lease.holder().address, request, t)
	if err != nil && held.Load() {
		return nil, errLostWhileHeld
	} else if err != nil {
		f.lease.unreachable(err)
	}
	return response, err
}

func (f *forwarder) send(ctx context.Context, address string, request *admissionv1.AdmissionRequest, t timing) (*admissionv1.AdmissionResponse, error) {
	if address == "" {
		return nil, errors.New("no replica holds the Lease")
	}
	review := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}, Request: request}
	body, err := json.Marshal(review)
	if err != nil {
		return nil, err
	}
	target := url.URL{Scheme: "https", Host: address, Path: "/bind", RawQuery: "timeout=" + t.timeout.String()}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set(forwardedHeader, time.Until(t.waitUntil).String())
	answer, err := f.client.Do(post)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(answer.Body, 1<<20)); err != nil {
		return nil, err
	}
	if json.Unmarshal(body, &review) != nil || review.Response == nil {
		return nil, fmt.Errorf("%s answers %s: %.200q", address, answer.Status, body)
	}
	return review.Response, nil
}
