package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/nrt"
)

// few is the most nodes that are read one by one. More are picked from a list of all.
const few = fanout.Limit

// api is one resource's client.
type api[Object, List runtime.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (Object, error)
	List(context.Context, metav1.ListOptions) (List, error)
}

// each lists in pages. The next page is fetched while visit works on this one.
func each[Object, List runtime.Object](ctx context.Context, from api[Object, List], options metav1.ListOptions, visit func(Object)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return from.List(ctx, options)
	})
	pages.PageBufferSize = 1
	return pages.EachListItemWithAlloc(ctx, options, func(item runtime.Object) error {
		visit(item.(Object)) //nolint:forcetypeassert // The list is of that type.
		return nil
	})
}

// eachNamed visits the named objects that exist, and may visit others. With no names it visits all that match selector.
func eachNamed[Object, List runtime.Object](ctx context.Context, from api[Object, List], names []string, selector string, visit func(Object)) error {
	if len(names) == 0 || len(names) > few {
		return each(ctx, from, metav1.ListOptions{LabelSelector: selector}, visit)
	}
	objects, errs := make([]Object, len(names)), make([]error, len(names))
	fanout.Each(len(names), func(i int) { objects[i], errs[i] = from.Get(ctx, names[i], metav1.GetOptions{}) })
	for i, err := range errs {
		if err == nil {
			visit(objects[i])
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// readRooms returns a Node for each NodeResourceTopology. A cluster without the CRD has none.
func readRooms(ctx context.Context, core *kube.Client, names []string) (map[string]Node, error) {
	rooms := map[string]Node{}
	err := eachNamed(ctx, core.Topologies(), names, "", func(object *v1alpha2.NodeResourceTopology) {
		n := Node{Name: object.Name, published: object}
		n.room, n.Err = nrt.ReadRoom(object)
		object.Annotations, object.ManagedFields = nil, nil
		rooms[object.Name] = n
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, needsRole(fmt.Errorf("reading the NodeResourceTopologies: %w", err), tenantRole)
	}
	return rooms, nil
}

// readNodes returns the Nodes by name. Unless whole is set, it fetches only the names, and the values are nil.
func readNodes(ctx context.Context, core *kube.Client, selection client.Selection, whole bool) (map[string]*corev1.Node, error) {
	objects := map[string]*corev1.Node{}
	var err error
	if whole {
		err = eachNamed(ctx, core.Nodes(), selection.Nodes, selection.NodeSelector, func(node *corev1.Node) {
			objects[node.Name] = &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, Labels: node.Labels},
				Spec:       node.Spec, Status: corev1.NodeStatus{Allocatable: node.Status.Allocatable},
			}
		})
	} else if len(selection.Nodes) == 0 {
		var names []string
		names, err = nodes.ListNames(ctx, core.RESTClient().Get().Resource("nodes").Param("labelSelector", selection.NodeSelector))
		for _, name := range names {
			objects[name] = nil
		}
	}
	if err != nil {
		return nil, needsRole(fmt.Errorf("listing nodes: %w", err), tenantRole)
	}
	return objects, nil
}

// subtractPods takes the requests of each node's pods from its headroom, and notes where a room disagrees with them.
// It changes nothing if it fails.
func (f *Fleet) subtractPods(ctx context.Context, except types.UID) error {
	next, accounted := slices.Clone(f.Nodes), make([]int, len(f.Nodes))
	var mu sync.Mutex
	subtract := func(pod *corev1.Pod) {
		i, chosen := f.find(pod.Spec.NodeName)
		if !chosen || kube.Finished(pod) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		n := &next[i]
		if pod.UID != except {
			n.Headroom = nrt.Headroom(n.Headroom, []*corev1.Pod{pod})
		}
		switch {
		case n.room == nil || !nrt.MayNeedAlignment(pod):
		case n.room.Accounts(nrt.KubeletUID(pod)):
			accounted[i]++
		case pod.UID != except && pod.DeletionTimestamp == nil && n.room.Demand(pod).Lasting:
			n.behind = true
		}
	}

	bound := []fields.Selector{fields.OneTermNotEqualSelector("spec.nodeName", "")}
	if len(f.Nodes) <= few {
		bound = nil
		for _, n := range f.Nodes {
			bound = append(bound, fields.OneTermEqualSelector("spec.nodeName", n.Name))
		}
	}
	errs := make([]error, len(bound))
	fanout.Each(len(bound), func(i int) {
		selector := fmt.Sprintf("%s,status.phase!=%s,status.phase!=%s", bound[i], corev1.PodSucceeded, corev1.PodFailed)
		errs[i] = each(ctx, f.Client.Pods(""), metav1.ListOptions{FieldSelector: selector}, subtract)
	})
	if err := cmp.Or(errs...); err != nil {
		return needsRole(fmt.Errorf("listing pods: %w", err), viewRole)
	}
	for i, n := range next {
		next[i].behind = n.behind || n.room != nil && n.room.Pods() > accounted[i]
	}
	f.Nodes = next
	return nil
}

// MarkClaims records in each pod which of its extended resources DRA can serve, as the scheduler does when it binds one.
// It asks only if some node lacks a resource. Without the right to list DeviceClasses it marks none.
func (f *Fleet) MarkClaims(ctx context.Context, pods ...*corev1.Pod) {
	if f.Client == nil || !slices.ContainsFunc(pods, f.lacksSomeResource) {
		return
	}
	var classes struct {
		Items []struct {
			Spec struct{ ExtendedResourceName corev1.ResourceName }
		}
	}
	body, err := f.Client.RESTClient().Get().AbsPath("/apis/resource.k8s.io/v1/deviceclasses").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil || json.Unmarshal(body, &classes) != nil {
		return
	}
	for _, pod := range pods {
		var claimed []corev1.ContainerExtendedResourceRequest
		for _, class := range classes.Items {
			if name := class.Spec.ExtendedResourceName; AsksFor(pod, name) {
				claimed = append(claimed, corev1.ContainerExtendedResourceRequest{ResourceName: string(name)})
			}
		}
		if claimed != nil {
			pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{RequestMappings: claimed}
		}
	}
}

func (f *Fleet) lacksSomeResource(pod *corev1.Pod) bool {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name := range c.Resources.Limits {
			if slices.ContainsFunc(f.Nodes, func(n Node) bool { left := n.Headroom[name]; return left.Sign() <= 0 }) {
				return true
			}
		}
	}
	return false
}
