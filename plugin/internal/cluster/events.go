package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// maxEventMessage is the API server's limit on the note of an Event.
const maxEventMessage = 1024

// startRecorder limits Events to 10 at once and then one a minute for each object, and to 5 a second in all.
func startRecorder(ctx context.Context, config *rest.Config, node string) (record.EventRecorder, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.Timeout = 5, 10, 10*time.Second
	core, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	limits := record.CorrelatorOptions{LRUCacheSize: 512, BurstSize: 10, QPS: 1.0 / 60}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(limits))
	broadcaster.StartRecordingToSink(eventSink{ctx, core.RESTClient()})
	return broadcaster.NewRecorder(kube.Scheme, corev1.EventSource{Component: "topokeeper", Host: node}), nil
}

// WarnPod records a warning on a pod. It never waits; Events past the limits are dropped.
func (c *Cluster) WarnPod(namespace, name, uid, reason, message string) {
	if c != nil {
		c.warn(&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: types.UID(uid)}, reason, message)
	}
}

// WarnNode records a warning on the Node, in the same way.
func (c *Cluster) WarnNode(reason, message string) {
	if c != nil {
		// As in the kubelet's Events, the name stands in for the UID, which may not be known yet.
		c.warn(&corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: c.name, UID: types.UID(c.name)}, reason, message)
	}
}

func (c *Cluster) warn(about *corev1.ObjectReference, reason, message string) {
	c.events.Eventf(about, corev1.EventTypeWarning, reason, "%.*s", maxEventMessage, message)
}

type eventSink struct {
	ctx    context.Context
	client *rest.RESTClient
}

func (s eventSink) send(request *rest.Request, namespace string, body any) (*corev1.Event, error) {
	stored := &corev1.Event{}
	return stored, request.Namespace(namespace).Resource("events").Body(body).Do(s.ctx).Into(stored)
}

func (s eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	return s.send(s.client.Post(), event.Namespace, event)
}

func (s eventSink) Update(event *corev1.Event) (*corev1.Event, error) {
	return s.send(s.client.Put().Name(event.Name), event.Namespace, event)
}

func (s eventSink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	return s.send(s.client.Patch(types.StrategicMergePatchType).Name(event.Name), event.Namespace, patch)
}
