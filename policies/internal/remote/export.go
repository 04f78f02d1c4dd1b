package remote

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/plugins"
	"github.com/open-policy-agent/opa/v1/server"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/util"
)

const (
	queueLength = 1024
	// maskTimeout is the time that the mask and drop rules have for one event.
	maskTimeout = 5 * time.Second
)

// Event is a decision on its way to OPA's plugin.
type Event struct {
	ID, Path, Revision string
	Time               time.Time
	Input, Result      json.RawMessage
	// Custom becomes the field of that name.
	Custom map[string]any
}

// Export queues an event, or drops it if the queue is full.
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
	select {
	case c.queue <- event:
	default:
		c.options.Dropped()
	}
}

func (c *Client) send() {
	defer close(c.drained)
	for {
		select {
		case event := <-c.queue:
			if err := c.log(event); err != nil {
				c.options.Dropped()
				c.options.Logger.Warn("cannot export a decision", "id", event.ID, "error", err)
			}
		case <-c.closing:
			if len(c.queue) == 0 {
				return
			}
		}
	}
}

func (c *Client) log(event Event) error {
	var input, result any
	if err := errors.Join(decode(event.Input, &input), decode(event.Result, &result)); err != nil {
		return err
	}
	compiler, data := c.options.Policy()
	ctx, cancel := context.WithTimeout(context.Background(), maskTimeout)
	defer cancel()
	txn, err := c.transactionWith(ctx, compiler)
	if err != nil {
		return err
	}
	defer c.manager.Store.Abort(ctx, txn)
	return c.logs.Log(context.WithValue(ctx, dataKey{}, data), &server.Info{
		Txn:        txn,
		DecisionID: event.ID,
		Path:       event.Path,
		Revision:   event.Revision,
		Timestamp:  event.Time,
		Input:      &input,
		Results:    &result,
		Custom:     event.Custom,
	})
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
