package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// ErrNotRecorded says that the log does not reach back to a time, or lacks a record of it.
var ErrNotRecorded = errors.New("the decision log has no record of the holdings at that time")

// At returns the ledger as it was last recorded at or before t, and the time of that record.
// The ledger has only the pods that held something. Query reads one page of the node's log.
func At(ctx context.Context, t time.Time, query func(context.Context, decisionlog.Filter) (decisionlog.Page, error)) (*nrt.Ledger, time.Time, error) {
	var newestFirst []record
	var recorded time.Time
	for filter := (decisionlog.Filter{At: path.Base(decisionlog.PathHoldings), Until: t, Limit: maxSteps + 1}); ; {
		page, err := query(ctx, filter)
		if err != nil {
			return nil, time.Time{}, err
		}
		for _, event := range page.Events {
			var r record
			if err := json.Unmarshal(event.Result, &r); err != nil || r.Series == "" {
				return nil, time.Time{}, fmt.Errorf("%w, as one was too large for it; raise --decision-log-size", ErrNotRecorded)
			}
			switch {
			case newestFirst == nil:
				recorded = event.Timestamp
			case r.Series != newestFirst[0].Series:
				continue // Two agents write during an upgrade.
			case r.Step != newestFirst[len(newestFirst)-1].Step-1:
				return nil, time.Time{}, fmt.Errorf("%w, as an earlier change was lost", ErrNotRecorded)
			}
			if newestFirst = append(newestFirst, r); r.Machine != nil {
				ledger, err := join(newestFirst)
				return ledger, recorded, err
			}
		}
		if filter.Before = page.Next; page.Next == 0 {
			return nil, time.Time{}, ErrNotRecorded
		}
	}
}

// join applies a series to the ledger that begins it.
func join(newestFirst []record) (*nrt.Ledger, error) {
	ledger, uses := newestFirst[len(newestFirst)-1].Machine, newestFirst[0].Zones
	if len(uses) != len(ledger.Zones) {
		return nil, fmt.Errorf("%w, as one is damaged", ErrNotRecorded)
	}
	for i, use := range uses {
		zone := &ledger.Zones[i]
		zone.MemoryGroup = use.MemoryGroup
		for name, amount := range zone.Resources {
			amount.Available = use.Available[name]
			zone.Resources[name] = amount
		}
	}
	pods := map[string]nrt.Pod{}
	for _, r := range slices.Backward(newestFirst) {
		for _, key := range r.Released {
			delete(pods, key)
		}
		for _, pod := range r.Holding {
			pods[pod.Key()] = pod
		}
	}
	ledger.Pods = slices.SortedFunc(maps.Values(pods), func(a, b nrt.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return ledger, nil
}
