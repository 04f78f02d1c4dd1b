package manifest_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/manifest"
)

const trainingJob = `apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: gpu}
spec:
  parallelism: 6
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-slice-required-topology: example.com/rack
        kueue.x-k8s.io/podset-slice-size: "8"
`

// This runs the built-in rules on a manifest, as topokeeper check does.
func Example() {
	ctx := context.Background()
	engine, err := policies.Load(ctx, policies.Options{Timeout: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := policies.NewCluster("1.35", "")
	if err != nil {
		log.Fatal(err)
	}

	objects, unread := manifest.Read([]string{manifest.Stdin}, strings.NewReader(trainingJob))
	findings, unchecked := manifest.Checker{Engine: engine, Cluster: cluster}.Check(ctx, objects)
	for _, f := range findings {
		fmt.Printf("line %d: %s %s: %s by %s\n", f.Line, f.Kind, f.Name, f.Action, f.Rule)
	}
	fmt.Println("not checked:", len(unread)+len(unchecked))
	// Output:
	// line 12: Job train: deny by tas-slice-exceeds-count
	// not checked: 0
}
