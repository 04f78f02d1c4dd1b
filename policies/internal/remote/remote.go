// Package remote runs OPA's plugins for bundles, status and decision logs.
//
// OPA downloads and verifies a bundle but does not compile it: the engine does, with the
// local rules and under its own restrictions. Importing this package replaces OPA's bundle
// activator for the whole process, with one that treats other stores as OPA's own would.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/logging"
	"github.com/open-policy-agent/opa/v1/plugins"
	bundleplugin "github.com/open-policy-agent/opa/v1/plugins/bundle"
	"github.com/open-policy-agent/opa/v1/plugins/discovery"
	"github.com/open-policy-agent/opa/v1/plugins/logs"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
)

// flushTimeout is how long Close waits for the sinks.
const flushTimeout = 3 * time.Second

// Options configure a [Client].
type Options struct {
	File, StateDir string
	Logger         *slog.Logger
	// Console takes what OPA's configuration sends to the console.
	Console io.Writer
	Metrics prometheus.Registerer
	// Activate is offered each new bundle. If it refuses, OPA reports that and tries again later.
	Activate func(name, revision string, b Bundle) error
	// Polled is told how each download ended. See [Transient].
	Polled func(name string, err error)
	// Policy returns the set in force, which holds the mask and drop rules. If it is nil, only bundles are used.
	Policy func() (*ast.Compiler, storage.Store)
	// Dropped is called for each event that is lost before it reaches OPA's plugin.
	Dropped func()
}

// Client is a set of OPA's plugins.
type Client struct {
	options Options
	manager *plugins.Manager
	logs    *logs.Plugin
	// modules holds each bundle's last snapshot, since a delta bundle has only data. OPA's write transaction guards it.
	modules map[string]map[string]string

	// Warnings are the likely mistakes in the configuration.
	Warnings []string
	// unusable holds why each bundle that was left out of the configuration cannot be downloaded.
	unusable map[string]error
	// cleanUp removes a temporary cache.
	cleanUp func()

	// maskBreaker is that of the mask and drop rules.
	maskBreaker      sandbox.Breaker
	uploader         *Uploader
	queue            chan Event
	queuedBytes      atomic.Int64
	closing, drained chan struct{}
	close            func()
}

// New reads the configuration. Nothing is called back before [Client.Start].
func New(options Options) (*Client, error) {
	c := &Client{options: options, modules: map[string]map[string]string{}, closing: make(chan struct{}), drained: make(chan struct{})}
	c.close = sync.OnceFunc(c.shutDown)
	config, err := c.readConfig()
	if err != nil {
		return nil, c.Explain(err)
	}
	c.prepareCache(config)
	services := takeCredentials(config)
	raw, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	c.manager, err = plugins.New(raw, uuid.NewString(), &store{Store: inmem.New(), client: c},
		plugins.Logger(logging.NewLoggerFromSlogHandler(options.Logger.Handler(), logging.Warn)),
		plugins.ConsoleLogger(logging.NewLoggerFromSlogHandler(slog.NewJSONHandler(options.Console, nil), logging.Info)),
		plugins.WithPrometheusRegister(options.Metrics),
		plugins.WithParserOptions(ast.ParserOptions{RegoVersion: ast.RegoV1}),
	)
	if err == nil {
		for name, credentials := range services {
			c.register(name, &service{credentials: credentials})
		}
		err = c.addPlugins()
	}
	if err != nil {
		c.cleanUp()
		return nil, c.Explain(fmt.Errorf("%s: %w", options.File, err))
	}
	return c, nil
}

// Explain adds the warnings to an error, whose cause they may be.
func (c *Client) Explain(err error) error {
	for _, warning := range c.Warnings {
		err = fmt.Errorf("%w\n%s", err, warning)
	}
	return err
}

// passive gives a type the methods of an OPA plugin that runs nothing by itself.
type passive struct{}

func (passive) Start(context.Context) error      { return nil }
func (passive) Stop(context.Context)             {}
func (passive) Reconfigure(context.Context, any) {}

func (c *Client) register(name string, plugin plugins.Plugin) {
	c.manager.Register(name, plugin)
	c.manager.UpdatePluginStatus(name, &plugins.Status{State: plugins.StateOK})
}

// transientError is a failed download that is worth another try.
type transientError struct{ error }

// Transient says whether a download failed because its server was busy or could not be reached.
func Transient(err error) bool {
	_, ok := errors.AsType[transientError](err)
	return ok
}

// unreachable matches OPA's message for a request that got no answer, as that is all that its status keeps of the error.
var unreachable = regexp.MustCompile(`connection re(fused|set)|: EOF$|timeout|` + errStalled.Error() + `|status code (429|5\d\d)`)

func (c *Client) addPlugins() error {
	if warnings := c.manager.GetConfig().Warnings; len(warnings) > 0 {
		return errors.New(strings.Join(warnings, "; "))
	}
	// With no discovery configured, this only builds the plugins that the file names.
	if _, err := discovery.New(c.manager); err != nil {
		return err
	}
	if c.logs = logs.Lookup(c.manager); c.logs != nil {
		c.queue = make(chan Event, queueLength)
		c.uploader = newUploader(c)
	}
	if plugin := bundleplugin.Lookup(c.manager); plugin != nil {
		plugin.Register(c, func(status bundleplugin.Status) {
			var err error
			if status.Code != "" {
				err = errors.Join(append([]error{fmt.Errorf("bundle %s: %s", status.Name, status.Message)}, status.Errors...)...)
				if code, _ := status.HTTPCode.Int64(); code == http.StatusTooManyRequests || code >= 500 || unreachable.MatchString(status.Message) {
					err = transientError{err}
				}
			}
			c.options.Polled(status.Name, err)
		})
	}
	return nil
}

// Bundles returns the names of the configured bundles.
func (c *Client) Bundles() []string {
	names := slices.Collect(maps.Keys(c.unusable))
	if plugin := bundleplugin.Lookup(c.manager); plugin != nil {
		names = slices.AppendSeq(names, maps.Keys(plugin.Config().Bundles))
	}
	return names
}

// Start starts the plugins, which run until [Client.Close].
func (c *Client) Start(ctx context.Context) error {
	if err := c.manager.Start(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("%s: %w", c.options.File, err)
	}
	for name, err := range c.unusable {
		c.options.Polled(name, err)
	}
	go c.send()
	return nil
}

// Close sends what is queued and stops the plugins. It gives up on a sink that does not answer.
func (c *Client) Close() { c.close() }

func (c *Client) shutDown() {
	// OPA flushes only if it has a deadline.
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	defer c.cleanUp()
	close(c.closing)
	go func() {
		defer cancel()
		<-c.drained
		c.manager.Stop(ctx)
	}()
	<-ctx.Done()
}
