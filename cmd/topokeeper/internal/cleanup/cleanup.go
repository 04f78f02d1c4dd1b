// Package cleanup deletes the NodeResourceTopology objects that topokeeper wrote.
//
// An agent puts a deleted object straight back, so each is deleted only once its node's agent has gone.
package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query/client"
)

const (
	selector = kube.ManagedByLabel + "=" + kube.FieldManager
	// overdue is how long after its deadline a stopping pod is taken to be on a dead node.
	overdue = 30 * time.Second
)

// The results for an object. Only [Left] is a failure: the object is ours, and about to go stale.
const (
	Deleted     = "deleted"
	WouldDelete = "would delete"
	Kept        = "kept"
	Left        = "left"
)

// Outcome is what became of one node's object.
type Outcome struct {
	Node   string `json:"node"`
	Result string `json:"result"`
	Reason string `json:"reason,omitempty"`
}

// Options says what to clean up.
type Options struct {
	// Nodes is empty for all.
	Nodes []string
	// Wait is how long stopping agents are waited for.
	Wait   time.Duration
	DryRun bool
}

type cleaner struct {
	Options
	core     *kube.Client
	meta     metadata.Interface
	objects  metadata.ResourceInterface
	outcomes map[string]Outcome
}

// deleteObjects returns an outcome for each object with our label, sorted by node. With an error, it returns those so far.
func deleteObjects(ctx context.Context, config *rest.Config, o Options) ([]Outcome, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, cmp.Or(config.Timeout, time.Minute)
	core, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	meta, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &cleaner{Options: o, core: core, meta: meta, outcomes: map[string]Outcome{}}
	c.objects = meta.Resource(v1alpha2.SchemeGroupVersion.WithResource("noderesourcetopologies"))
	err = c.run(ctx)
	outcomes := slices.AppendSeq([]Outcome{}, maps.Values(c.outcomes))
	slices.SortFunc(outcomes, func(a, b Outcome) int { return cmp.Compare(a.Node, b.Node) })
	return outcomes, err
}

func (c *cleaner) run(ctx context.Context) error {
	deadline := time.Now().Add(c.Wait)
	// Even with no time to wait, one pass follows the deletions to see that they held.
	for last := false; ; {
		deleted, err := c.pass(ctx, last)
		if err != nil || c.DryRun || last {
			return err
		}
		waiting := false
		for _, outcome := range c.outcomes {
			waiting = waiting || outcome.Result == Left && outcome.Reason != cameBack
		}
		expired := !time.Now().Before(deadline)
		if !deleted && (!waiting || expired) {
			return nil
		}
		last = expired
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// pass decides on every object, and reports whether it deleted any. A last pass only looks.
func (c *cleaner) pass(ctx context.Context, last bool) (bool, error) {
	// Agents are read first: one that is gone by now cannot write after the objects are listed.
	agents, err := c.agents(ctx)
	if err != nil {
		return false, err
	}
	list, err := c.objects.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if apierrors.IsNotFound(err) {
		list = &metav1.PartialObjectMetadataList{} // Without the CRD there are no objects.
	} else if err != nil {
		return false, fmt.Errorf("listing NodeResourceTopology objects: %w", err)
	}
	outcomes := make([]Outcome, len(list.Items))
	errs := make([]error, len(list.Items))
	fanout.Each(len(list.Items), func(i int) {
		if object := &list.Items[i]; len(c.Nodes) == 0 || slices.Contains(c.Nodes, object.Name) {
			outcomes[i], errs[i] = c.decide(ctx, object, agents[object.Name], last)
		}
	})
	// What was left before may since have gone by another's hand.
	maps.DeleteFunc(c.outcomes, func(_ string, o Outcome) bool { return o.Result == Left })
	deleted := false
	for _, outcome := range outcomes {
		if outcome.Node != "" {
			c.outcomes[outcome.Node], deleted = outcome, deleted || outcome.Result == Deleted
		}
	}
	return deleted, cmp.Or(errs...)
}

func (c *cleaner) decide(ctx context.Context, object *metav1.PartialObjectMetadata, agent Outcome, last bool) (Outcome, error) {
	node := object.Name
	switch successor := successor(object); {
	case successor != "":
		return Outcome{node, Kept, successor + " has taken it over"}, nil
	case agent.Result == Kept:
		return agent, nil
	case c.DryRun:
		return Outcome{node, WouldDelete, agent.Reason}, nil
	case agent.Result == Left:
		return agent, nil
	case object.DeletionTimestamp != nil:
		return Outcome{node, Left, "it waits for the finalizers " + strings.Join(object.Finalizers, ", ")}, nil
	case c.outcomes[node].Result == Deleted || c.outcomes[node].Reason == cameBack:
		return Outcome{node, Left, cameBack}, nil
	case last:
		return Outcome{node, Left, "it was still in use when the time was up"}, nil
	}
	// The precondition spares an object that another exporter has taken over this instant.
	err := c.objects.Delete(ctx, node, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &object.ResourceVersion}})
	switch {
	case apierrors.IsConflict(err):
		return Outcome{node, Left, "it is still being written"}, nil
	case err != nil && !apierrors.IsNotFound(err):
		return Outcome{}, fmt.Errorf("deleting the object of %s: %w", node, err)
	}
	return Outcome{node, Deleted, ""}, nil
}

const cameBack = "it came back; stop the agent that runs on the node outside the chart"

// successor names the manager that wrote the zones after we last wrote, if there is one. It leaves our label in place.
func successor(object *metav1.PartialObjectMetadata) string {
	// An object that was restored from a backup has no entry of ours, and only the label to go by.
	written := slices.ContainsFunc(object.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == kube.FieldManager })
	if last := kube.LastWriter(object.ManagedFields); written && last != kube.FieldManager {
		return last
	}
	return ""
}

// agents returns, for each node with an agent, the outcome that this means for its object.
func (c *cleaner) agents(ctx context.Context) (map[string]Outcome, error) {
	pods, err := c.core.Pods("").List(ctx, metav1.ListOptions{LabelSelector: client.AgentSelector})
	if err != nil {
		return nil, fmt.Errorf("looking for agents that are still running: %w", err)
	}
	daemonSets := c.meta.Resource(schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"})
	installed := map[metav1.OwnerReference]bool{}
	outcomes := map[string]Outcome{}
	for _, pod := range pods.Items {
		node, name := pod.Spec.NodeName, pod.Namespace+"/"+pod.Name
		if kube.Finished(&pod) || outcomes[node].Result == Kept ||
			pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > overdue {
			continue
		}
		stays := pod.DeletionTimestamp == nil
		// A deleted DaemonSet's pods are marked only when the garbage collector gets to them.
		if owner := metav1.GetControllerOf(&pod); stays && owner != nil && owner.Kind == "DaemonSet" {
			key := metav1.OwnerReference{Name: owner.Name, UID: owner.UID}
			if _, known := installed[key]; !known {
				set, err := daemonSets.Namespace(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
				if err != nil && !apierrors.IsNotFound(err) {
					return nil, fmt.Errorf("looking for the DaemonSet of %s: %w", name, err)
				}
				installed[key] = err == nil && set.UID == owner.UID && set.DeletionTimestamp == nil
			}
			stays = installed[key]
		}
		if stays {
			outcomes[node] = Outcome{node, Kept, "the agent " + name + " is still installed"}
		} else {
			outcomes[node] = Outcome{node, Left, "the agent " + name + " has yet to stop"}
		}
	}
	return outcomes, nil
}
