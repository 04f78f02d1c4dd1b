package policies_test

import (
	"context"
	"fmt"
	"log"

	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
)

// Load a folder of rules beside the built-in ones, and judge a container.
func Example() {
	ctx := context.Background()
	engine, err := policies.Load(ctx, policies.Options{PolicyDir: "testdata/dpdk"})
	if err != nil {
		log.Fatal(err)
	}
	decision := engine.Decide(ctx, &input.Input{
		At:  input.AtNode,
		Pod: &input.Pod{Namespace: "telco", Name: "upf", Labels: map[string]string{"telco.example.com/dpdk": "true"}},
		Container: &input.Container{
			Name:      "main",
			Resources: &input.Resources{Limits: map[string]string{"cpu": "2", "memory": "1Gi"}},
		},
	})
	for _, finding := range decision.Result.Findings {
		fmt.Printf("%s [%s] %s\n", finding.Action, finding.Rule, finding.Message)
	}
	// Output: deny [dpdk-one-zone] it asks for no hugepages
}
