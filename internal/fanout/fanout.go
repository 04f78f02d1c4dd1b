// Package fanout runs many requests a few at a time.
package fanout

import "golang.org/x/sync/errgroup"

// Limit is how many calls [Each] runs at once.
const Limit = 32

// Each calls visit with 0 to count-1, and returns when every call has.
func Each(count int, visit func(i int)) {
	var group errgroup.Group
	group.SetLimit(Limit)
	for i := range count {
		group.Go(func() error { visit(i); return nil })
	}
	_ = group.Wait() // No visit fails.
}
