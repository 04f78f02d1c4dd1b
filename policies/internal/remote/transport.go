package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/plugins/rest"
	"github.com/open-policy-agent/opa/v1/util"
)

const (
	// bodyTimeout is the time that a request's body, and then the answer's, has to arrive. OPA bounds only the wait for the headers.
	bodyTimeout = 20 * time.Second
	// maxResponseBytes bounds any answer, such as a compressed bundle.
	maxResponseBytes = 16 << 20
)

var errStalled = errors.New("the server stalled")

// takeCredentials replaces each service's credentials with the name of a plugin, and returns them by that name.
// An authentication plugin is the one place where OPA lets us at the transport of all its requests.
func takeCredentials(config map[string]any) map[string]any {
	taken := map[string]any{}
	for name, fields := range servicesOf(config) {
		name = "topokeeper/" + name
		taken[name], fields["credentials"] = fields["credentials"], map[string]any{"plugin": name}
	}
	return taken
}

// service authenticates as OPA would with the original credentials, and adds [transport].
type service struct {
	passive
	credentials any

	once   sync.Once
	parsed rest.Config
	inner  rest.HTTPAuthPlugin
	err    error
}

func (s *service) NewClient(config rest.Config) (*http.Client, error) {
	s.once.Do(func() {
		data, _ := json.Marshal(s.credentials) // It was decoded from JSON.
		if s.err = util.Unmarshal(data, &s.parsed.Credentials); s.err == nil {
			s.inner, s.err = s.parsed.AuthPlugin(nil)
		}
	})
	if s.err != nil {
		return nil, s.err
	}
	config.Credentials = s.parsed.Credentials
	client, err := s.inner.NewClient(config)
	if err != nil {
		return nil, err
	}
	client.Transport = transport{cmp.Or(client.Transport, http.DefaultTransport), time.Duration(*config.ResponseHeaderTimeoutSeconds) * time.Second, bodyTimeout}
	return client, nil
}

func (s *service) Prepare(request *http.Request) error { return s.inner.Prepare(request) }

// transport gives each request a deadline, and has a bundle checked before OPA parses it.
type transport struct {
	next                       http.RoundTripper
	headerTimeout, bodyTimeout time.Duration
}

// longPoll matches the time for which a bundle server is asked to hold a request.
var longPoll = regexp.MustCompile(`wait=(\d+)`)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	untilHeaders := t.bodyTimeout + t.headerTimeout
	if wait := longPoll.FindStringSubmatch(strings.Join(request.Header.Values("Prefer"), ";")); wait != nil {
		seconds, _ := strconv.Atoi(wait[1])
		untilHeaders += time.Duration(seconds) * time.Second
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	defer cancel(nil)
	timer := time.AfterFunc(untilHeaders, func() { cancel(errStalled) })
	defer timer.Stop()
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	timer.Reset(t.bodyTimeout)
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w after %d bytes of its answer", cmp.Or(context.Cause(ctx), err), len(body))
	case len(body) > maxResponseBytes:
		return nil, fmt.Errorf("the answer is more than the limit of %d MiB", maxResponseBytes>>20)
	}
	if err := inspectBundle(body); err != nil {
		return nil, err
	}
	answer := *response
	answer.Body = io.NopCloser(bytes.NewReader(body))
	return &answer, nil
}
