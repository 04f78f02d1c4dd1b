package decisionlog_test

import (
	"context"
	"fmt"
	"os"

	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

// Record a denial, and find it again.
func Example() {
	dir, err := os.MkdirTemp("", "decisions")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, log := context.Background(), decisionlog.Open(decisionlog.Options{Dir: dir, Node: "gpu-1"})
	defer log.Close()

	log.Record(ctx, input.Decision{
		Input:  &input.Input{At: input.AtNode, Pod: &input.Pod{Namespace: "ml", Name: "trainer"}},
		Result: input.Result{Action: input.Deny, Findings: []input.Finding{{Rule: "needs-owner", Action: input.Deny, Message: "add an owner"}}},
	})
	page, err := log.Query(ctx, decisionlog.Filter{Namespace: "ml", Action: input.Deny})
	if err != nil {
		panic(err)
	}
	for _, event := range page.Events {
		fmt.Println(event.Labels[decisionlog.LabelName], string(event.Result))
	}
	// Output: trainer {"action":"deny","findings":[{"rule":"needs-owner","action":"deny","message":"add an owner"}]}
}
