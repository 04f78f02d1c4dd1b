package webhook

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies"
)

// input returns what the rules see of a request, or nil if there is nothing to judge.
func (h handler) input(ctx context.Context, req *admissionv1.AdmissionRequest, others *related) (*policies.Input, error) {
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
	if req.SubResource == "scale" {
		if object, old, err = others.scaled(ctx, req, object, old); err != nil {
			return nil, err
		}
	}
	in := h.Cluster.Input(policies.AtWebhook, object, old)
	objects.SetContext(in, others.contextOf(ctx, object, req.Resource.Version))
	if err := objects.CheckPodSets(in); err != nil {
		return nil, err
	}
	if h.Topologies != nil {
		in.Context.Topologies = h.Topologies(in.PodSets)
	}
	return in, nil
}
