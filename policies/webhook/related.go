package webhook

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/internal/jsonsize"
	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies"
)

const (
	// readWait is how long a request waits for an object that it refers to.
	readWait = time.Second
	// A small request can refer to a large object, so these bound the memory of such objects apart from that of the requests.
	concurrentReaders = 4
	maxRelatedMemory  = 12 << 20
)

var errUnread = errors.New("cannot read the object that the request refers to")

// related reads the objects that one request refers to. Close it once the request is answered.
type related struct {
	// client is nil if there is no cluster.
	client  rest.Interface
	readers chan struct{}
	reading bool
}

func (r *related) close() {
	if r.reading {
		<-r.readers
	}
}

// get returns one object, or the list of all if name is empty.
func (r *related) get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (object map[string]any, _ error) {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	if !r.reading {
		select {
		case r.readers <- struct{}{}:
			r.reading = true
		case <-ctx.Done():
			return nil, errors.New("too many requests are reading objects at once; run more replicas")
		}
	}
	root := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		root = path.Join("/api", resource.Version)
	}
	request := r.client.Get().AbsPath(root).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON)
	if name != "" {
		request.Name(name)
	}
	data, err := request.DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	if size := jsonsize.Of(data); size.Check() != nil || size.Memory() > maxRelatedMemory {
		return nil, fmt.Errorf("it would take more than the limit of %d MiB of memory; make it smaller", maxRelatedMemory>>20)
	}
	err = kjson.Unmarshal(data, &object)
	return object, err
}

// scaled turns the update of a Scale into that of its parent. Rules get the Scale
// itself if the webhook may not read the parent, or does not know which field is scaled.
func (r *related) scaled(ctx context.Context, req *admissionv1.AdmissionRequest, scale, oldScale map[string]any) (object, old map[string]any, _ error) {
	if r.client == nil {
		return scale, oldScale, nil
	}
	parent, err := r.get(ctx, schema.GroupVersionResource(req.Resource), req.Namespace, req.Name)
	if apierrors.IsForbidden(err) {
		return scale, oldScale, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errUnread, err)
	}
	// A Scale leaves out a count of zero.
	replicas, _, _ := unstructured.NestedInt64(scale, "spec", "replicas")
	oldReplicas, _, _ := unstructured.NestedInt64(oldScale, "spec", "replicas")
	field := objects.KindOf(parent).ScalePath
	if n, found, _ := unstructured.NestedInt64(parent, "spec", "replicas"); field == nil && found && n == oldReplicas {
		field = []string{"spec", "replicas"}
	}
	if field == nil {
		return scale, oldScale, nil
	}
	object = runtime.DeepCopyJSON(parent)
	return object, parent, unstructured.SetNestedField(object, replicas, field...)
}

// contextOf reads a TrainJob's runtime and a flavor's Topologies afresh. They are often created a moment
// earlier from the same file, and a watch would not show them yet. What cannot be read stays unknown.
func (r *related) contextOf(ctx context.Context, object map[string]any, version string) (found policies.Context) {
	if r.client == nil {
		return found
	}
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	if ref, ok := objects.RuntimeRef(object); ok {
		resource := schema.GroupVersionResource{Group: ref.Group, Version: version, Resource: ref.Resource}
		if trainingRuntime, err := r.get(ctx, resource, ref.Namespace, ref.Name); err == nil {
			found.TrainingRuntime = objects.RuntimeSpec(trainingRuntime)
		}
	}
	if name := objects.FlavorTopology(object); name != "" {
		found.TopologyNames = r.topologyNames(ctx, name)
	}
	return found
}

// topologyNames lists the cluster's Topologies, and returns nil if it cannot.
func (r *related) topologyNames(ctx context.Context, wanted string) []string {
	for _, version := range topologyVersions {
		list, err := r.get(ctx, topologies.WithVersion(version), "", "")
		if err != nil {
			continue
		}
		items, _ := list["items"].([]any)
		all := make([]map[string]any, len(items))
		for i, item := range items {
			all[i], _ = item.(map[string]any)
		}
		return objects.TopologyNames(objects.NewTopologies(all), wanted)
	}
	return nil
}
