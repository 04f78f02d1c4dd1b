package decisionlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/policies/decisionlog/internal/store"
	"github.com/topokeeper/topokeeper/policies/input"
)

const (
	// MaxPage is the most events in a [Page].
	MaxPage = 1000
	// A page also ends with the event that takes it to pageBytes.
	pageBytes = 1 << 20
	// maxFilterValue is twice the longest name that Kubernetes allows.
	maxFilterValue = 512
	// holdings is the last element of [PathHoldings].
	holdings = "holdings"
)

// Filter chooses events. A field that is zero matches all.
type Filter struct {
	ID        string
	Namespace string
	// Pod is a pod's name, or in the webhook's log any object's.
	Pod string
	// Rule matches the decisions in which that rule had a finding, cleared one, or was void.
	Rule string
	// Action is the decision's action, or with Rule, that of the rule's finding.
	Action input.Action
	// At is a [Point], or the last element of another event's path: "exclude", "rejected", "evicted" or "holdings".
	At string
	// Since and Until are inclusive.
	Since, Until time.Time

	// Limit is at most [MaxPage], which is also its default.
	Limit int64
	// Oldest reads forwards from the oldest match, not backwards from the newest.
	Oldest bool
	// Before and After are exclusive positions, taken from an earlier page.
	Before, After int64
}

// Page is a run of events in the order of their commits, or the reverse.
type Page struct {
	Events []Event `json:"events"`
	// Next is the position to continue from, or 0 if nothing more matches.
	Next int64 `json:"next,omitempty"`
	// Head is the newest position in the log. Whatever is committed later comes after it.
	Head int64 `json:"head"`
}

// Validate reports a filter that can match nothing or asks for too much.
func (f Filter) Validate() error {
	switch {
	case !slices.Contains([]input.Action{"", input.Allow, input.DryRun, input.Warn, input.Deny}, f.Action):
		return fmt.Errorf("no decision has the action %q; use allow, dryrun, warn or deny", f.Action)
	case !slices.Contains([]string{"", string(input.AtNode), string(input.AtAudit), string(input.AtBind), string(input.AtWebhook), "exclude", "rejected", "evicted", holdings}, f.At):
		return fmt.Errorf("no decision is made at %q; use node, audit, bind, webhook, exclude, rejected, evicted or holdings", f.At)
	case f.Limit < 0 || f.Limit > MaxPage:
		return fmt.Errorf("a page holds 1 to %d events, not %d", MaxPage, f.Limit)
	case max(len(f.ID), len(f.Namespace), len(f.Pod), len(f.Rule)) > maxFilterValue:
		return fmt.Errorf("an id, namespace, pod or rule is at most %d bytes long", maxFilterValue)
	}
	return nil
}

// Read returns a page of the log in dir, whether or not a process is writing it.
func Read(ctx context.Context, dir string, f Filter) (Page, error) {
	if err := f.Validate(); err != nil {
		return Page{}, err
	}
	var hidden string
	if f.At == "" && f.ID == "" {
		hidden = holdings
	}
	result, err := store.Read(ctx, dir, store.Query{
		NotAt: hidden,
		ID:    f.ID, At: f.At, Namespace: f.Namespace, Pod: f.Pod, Rule: f.Rule, Action: string(f.Action), Since: f.Since, Until: f.Until,
		Before: f.Before, After: f.After, Oldest: f.Oldest, Limit: cmp.Or(f.Limit, MaxPage), MaxBytes: pageBytes,
	})
	_, newer := errors.AsType[store.FormatError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Page{}, fmt.Errorf("no decision log: %w; --state-dir must be that of an agent, guard or webhook", err)
	case newer:
		return Page{}, err
	case store.Unusable(err):
		return Page{}, fmt.Errorf("%w; the agent moves a corrupt log aside, and sqlite3's .recover can salvage it", err)
	case err != nil:
		return Page{}, fmt.Errorf("%w; only the agent's user can read the log", err)
	}
	page := Page{Events: make([]Event, len(result.Events)), Next: result.Next, Head: result.Head}
	for i, event := range result.Events {
		if err := json.Unmarshal(event, &page.Events[i]); err != nil {
			return Page{}, fmt.Errorf("%s: %w: %w", dir, store.ErrDamaged, err)
		}
	}
	return page, nil
}

// Query returns a page of this log. Events that are still queued are not in it.
func (l *Log) Query(ctx context.Context, f Filter) (Page, error) {
	if l.options.Dir == "" {
		return Page{}, errors.New("it keeps no decision log; give it a --state-dir")
	}
	var page Page
	err := l.inspect(func() (err error) {
		page, err = Read(ctx, l.options.Dir, f)
		return err
	})
	return page, err
}

// inspect calls read, and has the writer move the store aside if that finds it unusable.
func (l *Log) inspect(read func() error) error {
	file, statErr := os.Stat(filepath.Join(l.options.Dir, store.File))
	err := read()
	if statErr == nil && store.Unusable(err) {
		select {
		case l.broken <- brokenStore{file, err}:
		default:
		}
	}
	return err
}
