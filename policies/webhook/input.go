package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies"
)

// readWait is how long a request waits for an object that it refers to.
const readWait = time.Second

var errNoParent = errors.New("cannot read the object that is scaled")

// input returns what the rules see of a request, or nil if there is nothing to judge.
func (h handler) input(ctx context.Context, req *admissionv1.AdmissionRequest) (*policies.Input, error) {
	if req.Object.Raw == nil || req.Operation != admissionv1.Create && req.Operation != admissionv1.Update {
		return nil, nil
	}
	var object, old map[string]any
	err := kjson.Unmarshal(req.Object.Raw, &object)
	if err == nil && req.OldObject.Raw != nil {
		err = kjson.Unmarshal(req.OldObject.Raw, &old)
	}
	if err != nil {
		return nil, fmt.Errorf("the request does not hold an object: %w", err)
	}
	// Exemptions go by the object's namespace, which a client may leave to the URL.
	if metadata, ok := object["metadata"].(map[string]any); ok && req.Namespace != "" && object["kind"] != "Namespace" {
		metadata["namespace"] = req.Namespace
	}
	if req.SubResource == "scale" && h.Client != nil {
		if object, old, err = h.scaled(ctx, req, object, old); err != nil {
			return nil, fmt.Errorf("%w: %w", errNoParent, err)
		}
	}
	in := h.Cluster.Input(policies.AtWebhook, object, old)
	h.addContext(ctx, in, req.Resource.Version)
	return in, objects.CheckPodSets(in)
}

// scaled turns the update of a Scale into that of its parent. Rules get the Scale
// itself if the webhook may not read the parent, or does not know which field is scaled.
func (h handler) scaled(ctx context.Context, req *admissionv1.AdmissionRequest, scale, oldScale map[string]any) (object, old map[string]any, _ error) {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	parent, err := h.Client.Resource(schema.GroupVersionResource(req.Resource)).Namespace(req.Namespace).Get(ctx, req.Name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return scale, oldScale, nil
	}
	if err != nil {
		return nil, nil, err
	}
	// A Scale leaves out a count of zero.
	replicas, _, _ := unstructured.NestedInt64(scale, "spec", "replicas")
	oldReplicas, _, _ := unstructured.NestedInt64(oldScale, "spec", "replicas")
	path := objects.KindOf(parent.Object).ScalePath
	if n, found, _ := unstructured.NestedInt64(parent.Object, "spec", "replicas"); path == nil && found && n == oldReplicas {
		path = []string{"spec", "replicas"}
	}
	if path == nil {
		return scale, oldScale, nil
	}
	object = parent.DeepCopy().Object
	return object, parent.Object, unstructured.SetNestedField(object, replicas, path...)
}

// addContext reads a TrainJob's runtime and a flavor's Topologies afresh. They are rare, and often created
// a moment earlier from the same file, which a watch would miss. What cannot be read stays unknown.
func (h handler) addContext(ctx context.Context, in *policies.Input, version string) {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	var related policies.Context
	if ref, ok := objects.RuntimeRef(in.Object); ok && h.Client != nil {
		runtimes := h.Client.Resource(schema.GroupVersionResource{Group: ref.Group, Version: version, Resource: ref.Resource})
		if runtime, err := runtimes.Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			related.TrainingRuntime = objects.RuntimeSpec(runtime.Object)
		}
	}
	if name := objects.FlavorTopology(in.Object); name != "" && h.Client != nil {
		related.TopologyNames = h.topologyNames(ctx, name)
	}
	objects.SetContext(in, related)
	if h.Topologies != nil {
		in.Context.Topologies = h.Topologies(in.PodSets)
	}
}
