package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/plugins"
	"github.com/open-policy-agent/opa/v1/plugins/logs"
	"github.com/open-policy-agent/opa/v1/server"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
)

const (
	// The queue of [Client.Export] holds at most queueLength events and queueBytes.
	queueLength, queueBytes = 1024, 8 << 20
	// maskTimeout is the time that the mask and drop rules have for one event.
	maskTimeout = 5 * time.Second
)

// Event is a decision on its way to OPA's plugin.
type Event = decisionlog.Event

func sizeOf(event Event) int64 { return int64(len(event.Input) + len(event.Result)) }

// Export queues an event for OPA's own upload buffer, or drops it if the queue is full.
func (c *Client) Export(event Event) {
	if c.logs == nil {
		return
	}
	select {
	case <-c.closing:
		c.options.Dropped()
		return
	default:
	}
	if c.queuedBytes.Add(sizeOf(event)) <= queueBytes {
		select {
		case c.queue <- event:
			return
		default:
		}
	}
	c.queuedBytes.Add(-sizeOf(event))
	c.options.Dropped()
}

func (c *Client) send() {
	defer close(c.drained)
	for {
		select {
		case event := <-c.queue:
			if _, err := c.mask(context.Background(), c.logs, event); err != nil {
				c.drop(event, err)
			}
			c.queuedBytes.Add(-sizeOf(event))
		case <-c.closing:
			if len(c.queue) == 0 {
				return
			}
		}
	}
}

func (c *Client) drop(event Event, cause error) {
	c.options.Dropped()
	c.options.Logger.Warn("cannot export a decision", "id", event.DecisionID, "error", cause)
}

// mask gives an event to a plugin, which applies the drop and mask rules. They have the bounds on time and memory
// that other rules have. It returns the event as JSON if the plugin is the [Uploader]'s and has not dropped it.
func (c *Client) mask(ctx context.Context, plugin *logs.Plugin, event Event) ([]byte, error) {
	ctx, cancel := context.WithCancel(ruleset.WithParseLimits(ctx))
	defer cancel() // This stops rules that the sandbox has given up on.
	outcome := sandbox.Run(ctx, maskTimeout, event.DecisionID, []*sandbox.Breaker{&c.maskBreaker}, func() sandbox.Worker[[]byte] {
		return func(int, *sandbox.Task) (masked []byte, err error) {
			err = c.log(context.WithValue(ctx, maskedKey{}, &masked), plugin, event)
			// OPA takes rules that were cancelled for rules that dropped the event.
			return masked, cmp.Or(err, ctx.Err())
		}
	})[0]
	if outcome.Err != nil {
		return nil, fmt.Errorf("system.log's mask or drop rule %w", outcome.Err)
	}
	return outcome.Value, nil
}

func (c *Client) log(ctx context.Context, plugin *logs.Plugin, event Event) error {
	var in, result any
	if err := errors.Join(decode(event.Input, &in), decode(event.Result, &result)); err != nil {
		return err
	}
	compiler, data := c.options.Policy()
	txn, err := c.transactionWith(ctx, compiler)
	if err != nil {
		return err
	}
	defer c.manager.Store.Abort(ctx, txn)
	info := &server.Info{
		Txn: txn, DecisionID: event.DecisionID, Path: event.Path, Revision: event.Revision, Timestamp: event.Timestamp,
		Input: &in, Results: &result, Bundles: map[string]server.BundleInfo{}, Custom: map[string]any{},
	}
	for name, bundle := range event.Bundles {
		info.Bundles[name] = server.BundleInfo{Revision: bundle.Revision}
	}
	// OPA fills an event's labels and erased itself, so ours go under its custom field.
	if len(event.Labels) > 0 {
		info.Custom["labels"] = event.Labels
	}
	if len(event.Erased) > 0 {
		info.Custom["erased"] = event.Erased
	}
	return plugin.Log(context.WithValue(ctx, dataKey{}, data), info)
}

func decode(data json.RawMessage, into *any) error {
	if len(data) == 0 {
		return nil
	}
	return util.UnmarshalJSON(data, into)
}

// transactionWith returns a read transaction during which the plugins use compiler. Each bundle
// replaces their compiler with one that has no mask rules, but cannot while a transaction is open.
func (c *Client) transactionWith(ctx context.Context, compiler *ast.Compiler) (storage.Transaction, error) {
	for ctx.Err() == nil {
		txn, err := c.manager.Store.NewTransaction(ctx)
		if err != nil || c.manager.GetCompiler() == compiler {
			return txn, err
		}
		c.manager.Store.Abort(ctx, txn)
		params := storage.TransactionParams{Write: true, Context: storage.NewContext()}
		plugins.SetCompilerOnContext(params.Context, compiler)
		if err := storage.Txn(ctx, c.manager.Store, params, func(storage.Transaction) error { return nil }); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// store holds what OPA has downloaded. Mask and drop rules read through it to the data of the set in force.
type store struct {
	storage.Store
	client *Client
}

type dataKey struct{}

func (s *store) Read(ctx context.Context, txn storage.Transaction, path storage.Path) (any, error) {
	if data, ok := ctx.Value(dataKey{}).(storage.Store); ok {
		return storage.ReadOne(ctx, data, path)
	}
	return s.Store.Read(ctx, txn, path)
}
