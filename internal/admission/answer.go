package admission

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
)

// Response words the rules' verdict: denials refuse the request, and warnings go to the client.
func Response(result policies.Result) *admissionv1.AdmissionResponse {
	var denials []string
	var warnings []policies.Finding
	for _, f := range result.Findings {
		// The API server discards a warning that has a control character.
		f.Message = text.Printable(f.Message)
		switch f.Action {
		case policies.Deny:
			denials = append(denials, fmt.Sprintf("[%s] %s", f.Rule, f.Message))
		case policies.Warn:
			warnings = append(warnings, f)
		}
	}
	response := &admissionv1.AdmissionResponse{Allowed: result.Action != policies.Deny, Warnings: wordWarnings(warnings)}
	if !response.Allowed {
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: strings.Join(denials, "\n")}
	}
	return response
}

// Write answers the request that has the given UID.
func Write(w http.ResponseWriter, uid types.UID, response *admissionv1.AdmissionResponse) {
	response.UID = uid
	w.Header().Set("Content-Type", "application/json")
	// This fails only if the API server has hung up.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: response})
}
