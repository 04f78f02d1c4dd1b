package policies

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// PodSet is one pod template in an object.
type PodSet struct {
	// Path is the template's field path, such as "spec.template". It is empty for a Pod.
	Path string `json:"path"`
	// Count is the number of pods as Kueue counts them. It is absent when the object does not say.
	Count       *int64            `json:"count,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	// Unquoted lists the annotations that were not written as strings. Annotations has their JSON text.
	Unquoted []string `json:"unquoted,omitempty"`
	// RequestPath is the path of a Workload's topologyRequest, which Annotations then spells as annotations.
	RequestPath string `json:"requestPath,omitempty"`
	// TAS is derived from Annotations by the engine.
	TAS *TAS `json:"tas,omitempty"`
}

// Context holds the objects related to the one being judged.
type Context struct {
	// Topologies are Kueue's. They are given to objects that have topology annotations.
	Topologies []map[string]any `json:"topologies,omitempty"`
	// Devices are those allocated to a ResourceClaim. Only the CLI gives them.
	Devices []Device `json:"devices,omitempty"`
}

// TAS is present, if empty, wherever there is one of Kueue's podset annotations,
// so that a rule can pass over any other pod with a single look-up.
type TAS struct {
	// Constraints is the decoded podset-slice-required-topology-constraints.
	Constraints []Layer `json:"constraints,omitempty"`
	// ConstraintsError says why that annotation does not decode.
	ConstraintsError string `json:"constraintsError,omitempty"`
}

// Layer is one of a pod set's slice constraints. It has the field types of Kueue's, and so decodes alike.
type Layer struct {
	Topology string `json:"topology"`
	Size     int32  `json:"size"`
}

const (
	podSetPrefix          = "kueue.x-k8s.io/podset-"
	requiredAnnotation    = podSetPrefix + "required-topology"
	preferredAnnotation   = podSetPrefix + "preferred-topology"
	sliceLevelAnnotation  = podSetPrefix + "slice-required-topology"
	constraintsAnnotation = podSetPrefix + "slice-required-topology-constraints"

	// maxLayers bounds what rules must walk. Kueue takes three layers.
	maxLayers = 16
)

// decodeTAS returns nil if there is no podset annotation.
func decodeTAS(annotations map[string]string) *TAS {
	if text, ok := annotations[constraintsAnnotation]; ok {
		return decodeConstraints(text)
	}
	for key := range annotations {
		if strings.HasPrefix(key, podSetPrefix) {
			return &TAS{}
		}
	}
	return nil
}

// decodeConstraints uses Kueue's decoder, which unlike Rego's ignores the case of keys and refuses 4.0.
func decodeConstraints(text string) *TAS {
	var layers []Layer
	err := json.Unmarshal([]byte(text), &layers)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return &TAS{ConstraintsError: "is not an array of objects"}
		}
		return &TAS{ConstraintsError: fmt.Sprintf("a layer's %s is a JSON %s, not of type %s", mismatch.Field, mismatch.Value, mismatch.Type)}
	}
	if err != nil {
		return &TAS{ConstraintsError: fmt.Sprintf("is not JSON (%v)", err)}
	}
	if len(layers) > maxLayers {
		return &TAS{ConstraintsError: fmt.Sprintf("has %d layers where 3 are allowed", len(layers))}
	}
	return &TAS{Constraints: layers}
}
