package nrt

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// The API server spends about a tenth of an update on managedFields, so the publisher clears them.
// The server then records nobody's updates, and another writer has no name. So the publisher puts
// an entry back when it meets another writer, and when it stops.

const (
	// trackFor is how long writers are recorded after an overwrite. It is well above [maxYield].
	trackFor = time.Hour
	// leaveTimeout bounds the last write, which delays the agent's exit.
	leaveTimeout = 2 * time.Second
)

// OtherWriter names the program other than topokeeper that last wrote an object's content, or returns "".
// Where the API server has recorded no writer, it goes by the room, and has no name to give.
func OtherWriter(object *v1alpha2.NodeResourceTopology) string {
	if len(object.ManagedFields) == 0 {
		if _, err := ReadRoom(object); errors.Is(err, ErrRoomOutdated) || errors.Is(err, ErrNoRoom) {
			return "another exporter"
		}
	}
	// The first server-side apply gives all that was there to a manager of this name.
	if last := kube.LastWriter(object.ManagedFields); last != kube.FieldManager && last != "before-first-apply" {
		return last
	}
	return ""
}

// managedFields returns the value to send in an update of live.
func (p *Publisher) managedFields(live *v1alpha2.NodeResourceTopology) []metav1.ManagedFieldsEntry {
	// Whoever uses server-side apply on the object depends on their entry.
	applied := slices.ContainsFunc(live.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Operation == metav1.ManagedFieldsOperationApply })
	switch {
	case p.running && !applied && time.Since(p.overwrittenAt) > trackFor:
		p.cleared = true
		return []metav1.ManagedFieldsEntry{{}} // This clears them.
	case len(live.ManagedFields) > 0:
		return nil // This keeps them.
	}
	return []metav1.ManagedFieldsEntry{{
		Manager: kube.FieldManager, Operation: metav1.ManagedFieldsOperationUpdate, Time: new(metav1.Now()),
		APIVersion: v1alpha2.SchemeGroupVersion.String(), FieldsType: "FieldsV1",
		FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{"f:` + kube.ManagedByLabel + `":{}}}}`),
	}}
}

// leave has the server record the next writer of the object. If it fails, the room's digest still shows that there was one.
func (p *Publisher) leave(ctx context.Context) {
	if p.running = false; !p.cleared {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	// In a rollback the older agent is writing too, so the first tries may conflict.
	for range 3 {
		live, err := p.client.get(ctx)
		if err != nil || len(live.ManagedFields) > 0 {
			break
		}
		if live.ManagedFields = p.managedFields(live); !apierrors.IsConflict(p.client.write(ctx, live)) {
			break
		}
	}
	p.live, p.cleared = nil, false
}
