package remote

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/open-policy-agent/opa/v1/plugins"
	"github.com/open-policy-agent/opa/v1/plugins/logs"
	"golang.org/x/time/rate"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
)

// Uploader is the [decisionlog.Sink] for the configuration's decision_logs. OPA's plugin masks each event and
// writes it to the console, but the upload is made here, since the plugin does not tell which events have arrived.
type Uploader struct {
	passive
	client *Client
	config logs.Config
	// plugin is a second one of OPA's, whose only destination besides the console is [Uploader.Log].
	plugin *logs.Plugin
	pace   *rate.Limiter
	held   [][]byte
}

func newUploader(c *Client) *Uploader {
	u := &Uploader{client: c, config: *c.logs.Config(), pace: rate.NewLimiter(rate.Inf, 1)}
	if perSecond := u.config.Reporting.MaxDecisionsPerSecond; perSecond != nil && *perSecond > 0 {
		u.pace = rate.NewLimiter(rate.Limit(*perSecond), max(int(*perSecond), 1))
	}
	config := u.config
	config.Service, config.Plugin = "", new("topokeeper")
	c.register(*config.Plugin, u)
	u.plugin = logs.New(&config, c.manager)
	return u
}

// Uploader returns nil if the configuration has no decision_logs.
func (c *Client) Uploader() *Uploader { return c.uploader }

type maskedKey struct{}

// Log is called by OPA's plugin with the masked event.
func (u *Uploader) Log(ctx context.Context, event logs.EventV1) (err error) {
	if masked, ok := ctx.Value(maskedKey{}).(*[]byte); ok {
		*masked, err = json.Marshal(event)
	}
	return err
}

// Hold masks an event and keeps it for [Uploader.Send]. An event that cannot be masked is never sent.
func (u *Uploader) Hold(ctx context.Context, event Event) error {
	if err := u.pace.Wait(ctx); err != nil {
		return err
	}
	// An overrun may be the fault of a busy process, so the event gets several tries.
	for tries := 0; ctx.Err() == nil; {
		masked, err := u.client.mask(ctx, u.plugin, event)
		switch {
		case err == nil:
			if masked != nil && u.config.Service != "" {
				u.held = append(u.held, masked)
			}
			return nil
		case !errors.Is(err, sandbox.ErrSuspended):
			tries++
		}
		if deadline, ok := ctx.Deadline(); ctx.Err() != nil || ok && time.Until(deadline) < time.Second {
			return err
		}
		if tries == sandbox.Strikes {
			u.client.drop(event, err)
			return nil
		}
		wake.Sleep(ctx, time.Second)
	}
	return ctx.Err()
}

// Send uploads the held events in order, as gzipped JSON arrays within the configured size.
func (u *Uploader) Send(ctx context.Context) error {
	for count := len(u.held); len(u.held) > 0; {
		count = min(count, len(u.held))
		var body bytes.Buffer
		zip := gzip.NewWriter(&body)
		if _, err := fmt.Fprintf(zip, "[%s]", bytes.Join(u.held[:count], []byte(","))); cmp.Or(err, zip.Close()) != nil {
			return errors.New("cannot compress the events")
		}
		status := http.StatusRequestEntityTooLarge
		if count == 1 || int64(body.Len()) <= *u.config.Reporting.UploadSizeLimitBytes {
			response, err := u.client.manager.Client(u.config.Service).WithHeader("Content-Type", "application/json").
				WithHeader("Content-Encoding", "gzip").WithBytes(body.Bytes()).Do(ctx, http.MethodPost, *u.config.Resource)
			if err != nil {
				return err
			}
			status = response.StatusCode
			_ = response.Body.Close()
		}
		switch {
		case status == http.StatusRequestEntityTooLarge && count > 1:
			count /= 2
			continue
		case status == http.StatusRequestEntityTooLarge:
			// It would block every later event for ever.
			u.client.drop(Event{}, errors.New("the service finds the event too large"))
		case status < 200 || status > 299:
			return fmt.Errorf("service %s answered %d %s", u.config.Service, status, http.StatusText(status))
		}
		u.held = u.held[count:]
		count *= 2
	}
	u.held = nil
	return nil
}

// Delay returns a time between the configured delays, which OPA has turned into nanoseconds.
func (u *Uploader) Delay() time.Duration {
	reporting := u.config.Reporting
	if u.config.Service == "" || *reporting.Trigger == plugins.TriggerImmediate {
		return 0
	}
	return time.Duration(*reporting.MinDelaySeconds + rand.N(*reporting.MaxDelaySeconds-*reporting.MinDelaySeconds+1))
}
