package dra

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/policies"
)

// podClaims holds what was fetched for one pod. An allocation does not change while it is reserved
// for the pod, but the same claim may be allocated anew for the next one.
type podClaims struct {
	pod   *corev1.Pod
	names []string
	// allocations is keyed by the claim's name.
	allocations map[string][]policies.Allocation
}

// maxRefusals is how often a claim is asked for that the API server does not give: for about five minutes.
// After that the node goes back to making no requests.
const maxRefusals = 14

var errNotReserved = errors.New("it is not allocated and reserved for the pod")

// Observe takes all the pods of the node, which must not change afterwards, and fetches new claims in the background.
func (t *Tracker) Observe(pods []*corev1.Pod) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	present := map[types.UID]bool{}
	for _, pod := range pods {
		names := ruleinput.ClaimNames(pod)
		if len(names) == 0 || kube.Finished(pod) {
			continue
		}
		present[pod.UID] = true
		claims := t.pods[pod.UID]
		if claims == nil {
			claims = &podClaims{allocations: map[string][]policies.Allocation{}}
			t.pods[pod.UID] = claims
		}
		// A pod that has started has its claims, so one that was given up on is worth another try.
		if !slices.Equal(claims.names, names) || claims.pod.Status.Phase != pod.Status.Phase && len(claims.allocations) < len(names) {
			t.fetches.Add(pod.UID)
			t.slices.Want()
			t.rules.Want()
		}
		claims.pod, claims.names = pod, names
	}
	maps.DeleteFunc(t.pods, func(uid types.UID, _ *podClaims) bool { return !present[uid] })
}

// missing returns a pod and its claims that have not been fetched.
func (t *Tracker) missing(uid types.UID) (*corev1.Pod, []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	claims := t.pods[uid]
	if claims == nil {
		return nil, nil
	}
	return claims.pod, slices.DeleteFunc(slices.Clone(claims.names), func(name string) bool {
		_, fetched := claims.allocations[name]
		return fetched
	})
}

func (t *Tracker) fetchNext(ctx context.Context) bool {
	uid, done := t.fetches.Get()
	if done {
		return false
	}
	defer t.fetches.Done(uid)
	retry := false
	pod, names := t.missing(uid)
	for _, name := range names {
		allocations, err := t.fetch(ctx, pod, name)
		refused := errors.Is(err, errNotReserved) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
		switch {
		case err == nil:
			t.keep(uid, name, allocations)
		case refused && t.fetches.NumRequeues(uid) >= maxRefusals:
			t.options.Logger.Warn("rules will not see this claim's devices", "namespace", pod.Namespace, "pod", pod.Name, "claim", name, "error", err)
		default:
			retry = true
		}
	}
	if retry {
		t.fetches.AddRateLimited(uid)
	} else {
		t.fetches.Forget(uid)
	}
	return true
}

func (t *Tracker) keep(uid types.UID, name string, allocations []policies.Allocation) {
	t.mu.Lock()
	if claims := t.pods[uid]; claims != nil {
		claims.allocations[name] = allocations
	}
	t.mu.Unlock()
	t.options.OnChange()
}

func (t *Tracker) fetch(ctx context.Context, pod *corev1.Pod, name string) ([]policies.Allocation, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var object *unstructured.Unstructured
	var err error
	for _, version := range versions {
		resource := schema.GroupVersionResource{Group: group, Version: version, Resource: "resourceclaims"}
		if object, err = t.client.Resource(resource).Namespace(pod.Namespace).Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	// The versions differ in the spec only.
	delete(object.Object, "spec")
	var claim resourcev1.ResourceClaim
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &claim); err != nil {
		return nil, err
	}
	if claim.Status.Allocation == nil || !resourceclaim.IsReservedForPod(pod, &claim, true) {
		return nil, errNotReserved
	}
	for owned, mustOwn := range resourceclaim.PodClaims(pod) {
		if owned == name && mustOwn && resourceclaim.IsForPod(pod, &claim, true) != nil {
			return nil, errNotReserved
		}
	}
	return policies.Allocations(object.Object)
}
