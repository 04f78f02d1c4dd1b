package explain

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// rejection is what the kubelet has already said of a pod, and what the agent made of it then.
type rejection struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
	// Message is the kubelet's own.
	Message  string    `json:"message,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	Recorded *nrt.Fit  `json:"recorded,omitempty"`
}

// rejectionOf looks up a rejected pod in its agent's decision log. It returns nil for any other pod.
func rejectionOf(ctx context.Context, f *fleet.Fleet, pod *corev1.Pod) *rejection {
	message, rejected := strings.CutPrefix(pod.Status.Message, "Pod was rejected")
	if pod.Status.Phase != corev1.PodFailed || !rejected && pod.Status.Reason != "UnexpectedAdmissionError" {
		return nil
	}
	r := &rejection{Node: pod.Spec.NodeName, Reason: pod.Status.Reason, Message: strings.TrimLeft(message, ": ")}
	filter := url.Values{"at": {"rejected"}, "namespace": {pod.Namespace}, "pod": {pod.Name}}
	for _, answer := range client.Ask[decisionlog.Page](ctx, f.Agent(r.Node), query.DecisionsPath+"?"+filter.Encode()) {
		for _, event := range answer.Value.Events {
			var input struct{ Pod struct{ UID string } }
			var fit nrt.Fit
			if json.Unmarshal(event.Input, &input) == nil && input.Pod.UID == string(pod.UID) && json.Unmarshal(event.Result, &fit) == nil {
				r.Time, r.Recorded = event.Timestamp, &fit
			}
		}
	}
	return r
}
