package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/nrt"
)

const (
	// modeAnnotation marks the guard's Lease, and holds its holder's --mode.
	modeAnnotation = "topokeeper.io/mode"
	// renewalWait is longer than the time between two renewals of that Lease.
	renewalWait = 3 * time.Second
	// recent is for how long a rejected pod is a warning.
	recent = time.Hour
)

func (c *cluster) checkGuard(ctx context.Context, r *report, w registration) {
	const check = "guard"
	namespace := c.namespace
	if service := w.ClientConfig.Service; service != nil {
		namespace = service.Namespace
		switch ready, err := c.readyEndpoints(ctx, service.Namespace, service.Name); {
		case err != nil:
			r.skipped(check, "its endpoints are unknown: "+err.Error())
		case ready == 0:
			r.add(Problem, check, fmt.Sprintf("the Service %s/%s has no ready endpoint, so every binding passes unchecked", service.Namespace, service.Name),
				"see kubectl describe pods -n "+service.Namespace+" -l "+client.Selector("guard"))
			return
		}
	}

	lease, err := c.guardLease(ctx, namespace)
	if err == nil && lease != nil && !held(lease) {
		// This machine's clock may be wrong, so see whether the time in the Lease moves.
		wake.Sleep(ctx, renewalWait)
		before := lease
		if lease, err = c.guardLease(ctx, namespace); lease != nil && lease.Spec.RenewTime.Equal(before.Spec.RenewTime) {
			lease = nil
		}
	}
	switch {
	case err != nil:
		r.skipped(check, "its Lease is unknown: "+err.Error())
	case lease == nil:
		r.add(Problem, check, "no replica renews its Lease, so every binding passes unchecked", "read the guard's log, and check that it may update Leases in its namespace")
	case lease.Annotations[modeAnnotation] != "enforce":
		r.add(Warning, check, "it runs in "+lease.Annotations[modeAnnotation]+" mode, and refuses nothing",
			"see what it would have refused with topokeeper decisions --at bind, and then set the chart's guard.mode to enforce")
	default:
		r.ok(check, "it is registered and enforces, and "+ptr.Deref(lease.Spec.HolderIdentity, "")+" renews its Lease")
	}
}

func held(lease *coordinationv1.Lease) bool {
	spec := lease.Spec
	return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil &&
		time.Since(spec.RenewTime.Time).Abs() < time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second
}

func (c *cluster) readyEndpoints(ctx context.Context, namespace, service string) (ready int, err error) {
	var list struct {
		Items []struct {
			Endpoints []struct{ Conditions struct{ Ready *bool } }
		}
	}
	err = call(ctx, c.get("/apis/discovery.k8s.io/v1/namespaces", namespace, "endpointslices").Param("labelSelector", "kubernetes.io/service-name="+service), &list)
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready++
			}
		}
	}
	return ready, err
}

// guardLease returns the guard's Lease that was renewed last, or nil. It searches all namespaces if given none.
func (c *cluster) guardLease(ctx context.Context, namespace string) (newest *coordinationv1.Lease, err error) {
	var list coordinationv1.LeaseList
	request := c.get("/apis/coordination.k8s.io/v1").NamespaceIfScoped(namespace, namespace != "").Resource("leases")
	err = call(ctx, request.Param("fieldSelector", "metadata.namespace!="+corev1.NamespaceNodeLease), &list)
	for i, lease := range list.Items {
		if lease.Annotations[modeAnnotation] != "" && (newest == nil || newest.Spec.RenewTime.Before(lease.Spec.RenewTime)) {
			newest = &list.Items[i]
		}
	}
	return newest, err
}

// room checks that the guard can judge bindings to the node.
func (r *report) room(n *node) {
	const check, unchecked = "room", "the guard lets every pod onto this node: "
	if !n.guarded || n.object == nil || n.apiErr != nil {
		return
	}
	if n.published == nil {
		r.add(Problem, check, unchecked+"it has no NodeResourceTopology", "run an agent on it, with publishing on")
		return
	}
	switch room, err := nrt.ReadRoom(n.published); {
	case err != nil:
		r.add(Problem, check, unchecked+err.Error(), "run the guard's version of the agent on it, as the object's only writer")
	case room.Unknown() != "":
		r.add(Warning, check, unchecked+room.Unknown(), "see the limits in the guard's manual")
	default:
		r.ok(check, "the guard can read what is left on the node")
	}
}

// rejectionReasons are those with which the kubelet's resource managers fail a pod.
var rejectionReasons = []string{"TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"}

// rejections goes by both the agent's log and the API server, since rejected pods are often deleted and the agent may be new.
func (r *report) rejections(n *node, now time.Time) {
	const check = "rejections"
	lately, earlier := slices.Clone(n.rejected), []string(nil)
	for _, pod := range n.pods {
		switch key := pod.Namespace + "/" + pod.Name; {
		case pod.Status.Phase != corev1.PodFailed || !slices.Contains(rejectionReasons, pod.Status.Reason):
		case now.Sub(lastChange(pod)) < recent:
			lately = append(lately, key)
		default:
			earlier = append(earlier, key)
		}
	}
	slices.Sort(lately)
	const suggestion = "set the chart's guard.enabled to true, so that pods are bound only where they fit; topokeeper explain POD says why each was rejected"
	switch detail := "in the last hour the kubelet rejected " + output.Some(slices.Compact(lately), 3); {
	case len(lately) > 0 && n.guarded:
		r.add(Warning, check, detail, "run topokeeper explain POD; the guard does not see a pod that names its node, nor one that a restarted kubelet rejects")
	case len(lately) > 0:
		r.add(Warning, check, detail, suggestion)
	case len(earlier) > 0 && !n.guarded:
		r.add(Warning, check, "the kubelet has rejected "+output.Some(earlier, 3), suggestion)
	}
}
