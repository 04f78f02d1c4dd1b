// Package dra knows the DRA devices of a node's containers: where they are, their taints and what
// their claims tolerate. It joins the node's ResourceSlices, DeviceTaintRules and its pods' claims.
//
// All reads are from memory. On a cluster without DRA it asks once, and again only when a pod has a claim.
package dra

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/policies"
)

const group = "resource.k8s.io"

// versions are those of claims and slices, newest first.
var versions = []string{"v1", "v1beta2", "v1beta1"}

// Options are all optional.
type Options struct {
	Logger *slog.Logger
	// OnChange is called when a result may have changed. It must not block.
	OnChange func()
	// NUMAAttributes are as for [policies.NewInventory].
	NUMAAttributes []string
}

// ZoneName gives the zone of the kernel's NUMA node, if the machine has one.
type ZoneName = func(kernelID int) (string, bool)

// Tracker is safe for concurrent use. A nil Tracker knows nothing.
type Tracker struct {
	options       Options
	client        dynamic.Interface
	slices, rules *kube.Optional
	// inventory is nil until the slices have been listed.
	inventory atomic.Pointer[policies.Inventory]
	fetches   workqueue.TypedRateLimitingInterface[types.UID]

	mu   sync.RWMutex
	pods map[types.UID]*podClaims
}

// Start follows a node's devices until ctx ends. It does not wait for the API server.
func Start(ctx context.Context, config *rest.Config, nodeName string, options Options) (*Tracker, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{} // An old cluster's only version may be a deprecated one.
	config.QPS, config.Burst = 20, 50         // A claim should arrive before its pod's first container.
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return start(ctx, client, nodeName, options), nil
}

func start(ctx context.Context, client dynamic.Interface, nodeName string, options Options) *Tracker {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.OnChange == nil {
		options.OnChange = func() {}
	}
	t := &Tracker{
		options: options,
		client:  client,
		fetches: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](100*time.Millisecond, time.Minute)),
		pods:    map[types.UID]*podClaims{},
	}
	changed := wake.New()
	t.slices = kube.WatchOptional(ctx, client, kube.Resource{
		Group: group, Name: "resourceslices", Versions: versions, OnChange: changed.Raise, Pause: time.Minute,
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", nodeName).String(),
	}, options.Logger)
	t.rules = kube.WatchOptional(ctx, client, kube.Resource{
		Group: group, Name: "devicetaintrules", Versions: []string{"v1", "v1beta2", "v1alpha3"}, OnChange: changed.Raise, Pause: 10 * time.Minute,
	}, options.Logger)

	go func() {
		defer t.fetches.ShutDown()
		for changed.Wait(ctx) {
			t.rebuild()
		}
	}()
	go func() {
		for t.fetchNext(ctx) {
			continue
		}
	}()
	return t
}

func (t *Tracker) rebuild() {
	listed, known := t.slices.Objects()
	if !known {
		return
	}
	rules, _ := t.rules.Objects()
	inventory := policies.NewInventory(t.options.NUMAAttributes)
	for _, object := range slices.Concat(listed, rules) {
		if err := inventory.Add(object); err != nil {
			t.options.Logger.Warn("leaving out a DRA object", "kind", object["kind"], "error", err)
		}
	}
	t.inventory.Store(inventory)
	t.options.OnChange()
}

// Devices returns a container's DRA devices. Known is false while its claims or the node's slices are unread.
func (t *Tracker) Devices(pod *corev1.Pod, container string, zoneName ZoneName) (devices []policies.Device, known bool) {
	uses, known := usesOf(pod, container)
	if len(uses) == 0 || !known {
		return nil, known
	}
	if t == nil {
		return nil, false
	}
	inventory := t.inventory.Load()
	t.mu.RLock()
	defer t.mu.RUnlock()
	claims := t.pods[pod.UID]
	if inventory == nil || claims == nil {
		return nil, false
	}
	for _, claim := range claimsIn(uses) {
		allocations, fetched := claims.allocations[claim]
		if !fetched {
			return nil, false
		}
		for _, allocation := range allocations {
			if slices.ContainsFunc(uses, func(u use) bool { return u.covers(allocation) }) {
				devices = append(devices, inventory.Describe(allocation, zoneName))
			}
		}
	}
	return devices, true
}

// All returns the devices in the node's slices. One that a pod here uses has the claim "namespace/name".
func (t *Tracker) All(zoneName ZoneName) []policies.Device {
	if t == nil || t.inventory.Load() == nil {
		return nil
	}
	claimOf := map[[3]string]string{}
	t.mu.RLock()
	for _, claims := range t.pods {
		for _, allocations := range claims.allocations {
			for _, a := range allocations {
				// Of the claims that share a device, the same one is named every time.
				id := [3]string{a.Driver, a.Pool, a.Device}
				claimOf[id] = max(claimOf[id], claims.pod.Namespace+"/"+a.Claim)
			}
		}
	}
	t.mu.RUnlock()
	devices := t.inventory.Load().Devices(zoneName)
	for i, d := range devices {
		devices[i].Claim = claimOf[[3]string{d.Driver, d.Pool, d.ID}]
	}
	return devices
}
