package guard

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// What became of a nomination. These are values of a metric's label.
const (
	nominationMade      = "nominated"
	nominationWithdrawn = "withdrawn"
	nominationFailed    = "failed"
	nominationError     = "error"
)

// writeTime bounds the writes of one pass, so that the plan behind them is never old.
const writeTime = time.Second

// nominate brings the pods' statuses in line with the plan. The scheduler clears a nomination
// whenever a binding fails, so this compares on every pass and does not remember what it wrote.
func (s *steerer) nominate(ctx context.Context, done []*waitingPod) {
	start := time.Now()
	var withdrawals, nominations []*waitingPod
	for _, w := range slices.Concat(done, s.inOrder()) {
		switch state := w.current.unbound; {
		case state.nominated == w.target, w.nominatedByOthers(), state.resourceVersion == w.patched, start.Sub(w.last.at) < schedulerTime:
		case state.nominated != "":
			withdrawals = append(withdrawals, w) // These go first, as the others may count on the place that they free.
		default:
			nominations = append(nominations, w)
		}
	}
	for _, w := range slices.Concat(withdrawals, nominations) {
		if time.Since(start) > writeTime || !s.patch(ctx, w) {
			return
		}
	}
}

// patch returns false if the API server is in no state for more.
func (s *steerer) patch(ctx context.Context, w *waitingPod) bool {
	var patch struct {
		// The version keeps the patch from landing on a pod that has been bound, or nominated by the scheduler, meanwhile.
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status struct {
			NominatedNodeName *string `json:"nominatedNodeName"`
		} `json:"status"`
	}
	result := nominationWithdrawn
	if patch.Metadata.ResourceVersion = w.current.unbound.resourceVersion; w.target != "" {
		patch.Status.NominatedNodeName, result = &w.target, nominationMade
	}
	body, _ := json.Marshal(patch) // It has only strings.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	object := w.last.object
	_, err := s.writes.Pods(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	// After an error too, the next try waits for the pod to change or to be refused again.
	w.patched = patch.Metadata.ResourceVersion
	switch {
	case err == nil:
		s.metrics.nominations.WithLabelValues(result).Inc()
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		s.metrics.nominations.WithLabelValues(nominationError).Inc()
		s.warnings.Do(func() {
			s.options.Logger.Warn("a refused pod cannot be steered; the guard needs the right to patch pods/status", "pod", object.Namespace+"/"+object.Name, "error", err)
		})
		return false
	}
	return true
}
