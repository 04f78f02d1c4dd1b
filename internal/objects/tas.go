package objects

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/topokeeper/topokeeper/policies/input"
)

const (
	podSetPrefix          = "kueue.x-k8s.io/podset-"
	requiredAnnotation    = podSetPrefix + "required-topology"
	preferredAnnotation   = podSetPrefix + "preferred-topology"
	sliceLevelAnnotation  = podSetPrefix + "slice-required-topology"
	constraintsAnnotation = podSetPrefix + "slice-required-topology-constraints"

	// maxLayers bounds what rules must walk. Kueue takes three layers.
	maxLayers = 16
)

// DecodeTAS returns nil if there is no podset annotation.
func DecodeTAS(annotations map[string]string) *input.TAS {
	if !hasPodSetAnnotation(annotations) {
		return nil
	}
	tas := &input.TAS{}
	if text, ok := annotations[constraintsAnnotation]; ok {
		tas = decodeConstraints(text)
	}
	if text, ok := annotations[podSetPrefix+"topology-spreading"]; ok {
		tas.SpreadingError = spreadingError(text)
	}
	return tas
}

func hasPodSetAnnotation(annotations map[string]string) bool {
	for key := range annotations {
		if strings.HasPrefix(key, podSetPrefix) {
			return true
		}
	}
	return false
}

// decodeConstraints uses Kueue's decoder, which unlike Rego's ignores the case of keys and refuses 4.0.
func decodeConstraints(text string) *input.TAS {
	var layers []input.Layer
	err := json.Unmarshal([]byte(text), &layers)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return &input.TAS{ConstraintsError: "is not an array of objects"}
		}
		return &input.TAS{ConstraintsError: fmt.Sprintf("a layer's %s is a JSON %s, not of type %s", mismatch.Field, mismatch.Value, mismatch.Type)}
	}
	if err != nil {
		return &input.TAS{ConstraintsError: fmt.Sprintf("is not JSON (%v)", err)}
	}
	if len(layers) > maxLayers {
		return &input.TAS{ConstraintsError: fmt.Sprintf("has %d layers where 3 are allowed", len(layers))}
	}
	return &input.TAS{Constraints: layers}
}
