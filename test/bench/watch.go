//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"

	"github.com/topokeeper/topokeeper/test/apiserver"
)

const (
	objectsPath = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
	// patience ends a wait for something that is not going to happen.
	patience = time.Minute
)

// watch sees one object as a scheduler would.
type watch struct {
	stream io.Closer
	events chan event
}

// event is stamped on arrival and decoded later, so that decoding is never timed.
type event struct {
	at   time.Time
	line []byte
}

// version is the object as it arrived at some moment.
type version struct {
	at     time.Time
	object *v1alpha2.NodeResourceTopology
}

func newWatch(ctx context.Context, api *apiserver.Server, name string) (*watch, error) {
	stream, err := api.Core.RESTClient().Get().AbsPath(objectsPath).SetHeader("Accept", "application/json").
		Param("watch", "true").Param("resourceVersion", "0").Param("fieldSelector", "metadata.name="+name).Param("timeoutSeconds", "86400").Stream(ctx)
	if err != nil {
		return nil, err
	}
	w := &watch{stream, make(chan event, 256)}
	go func() {
		defer close(w.events)
		lines := bufio.NewReaderSize(stream, 64<<10)
		for {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return
			}
			arrived := event{time.Now(), line}
			if len(w.events) == cap(w.events) { // Nobody is waiting for these.
				select {
				case <-w.events:
				default:
				}
			}
			w.events <- arrived
		}
	}()
	return w, nil
}

func (w *watch) close() { w.stream.Close() }

// await returns the first version to arrive after a moment with these free CPUs in its zones.
func (w *watch) await(ctx context.Context, after time.Time, want []int64) (version, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last []int64
	for {
		select {
		case <-ctx.Done():
			return version{}, fmt.Errorf("free CPUs are %v, want %v: %w", last, want, ctx.Err())
		case e, open := <-w.events:
			if !open {
				return version{}, errors.New("the API server ended the watch")
			}
			if e.at.Before(after) {
				continue
			}
			var decoded struct {
				Type   string
				Object *v1alpha2.NodeResourceTopology
			}
			if err := json.Unmarshal(e.line, &decoded); err != nil {
				return version{}, err
			}
			if last = availableCPUs(decoded.Object); decoded.Type != "DELETED" && slices.Equal(last, want) {
				return version{e.at, decoded.Object}, nil
			}
		}
	}
}

func availableCPUs(object *v1alpha2.NodeResourceTopology) []int64 {
	free := make([]int64, len(object.Zones))
	for _, zone := range object.Zones {
		var position int
		if _, err := fmt.Sscanf(zone.Name, "node-%d", &position); err != nil || position >= len(free) {
			return nil
		}
		for _, resource := range zone.Resources {
			if resource.Name == "cpu" {
				free[position] = resource.Available.Value()
			}
		}
	}
	return free
}
