package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
)

// maxEventMessage is the API server's limit on the note of an Event.
const maxEventMessage = 1024

// Events records warnings. It never waits, and drops what is past its limits:
// 10 at once and then one a minute for each object, and 5 a second in all.
type Events struct{ recorder record.EventRecorder }

// StartEvents records Events in the name of source until ctx ends.
func StartEvents(ctx context.Context, config *rest.Config, source corev1.EventSource) (*Events, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.Timeout = 5, 10, 10*time.Second
	client, err := NewClient(config)
	if err != nil {
		return nil, err
	}
	limits := record.CorrelatorOptions{LRUCacheSize: 512, BurstSize: 10, QPS: 1.0 / 60}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(limits))
	broadcaster.StartRecordingToSink(eventSink{ctx, client.core})
	return &Events{broadcaster.NewRecorder(Scheme, source)}, nil
}

// WarnPod records a warning on a pod.
func (e *Events) WarnPod(namespace, name, uid, reason, message string) {
	e.warn(&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: types.UID(uid)}, reason, message)
}

// WarnNode records a warning on a Node. As in the kubelet's Events, the name stands in for the UID, which may not be known yet.
func (e *Events) WarnNode(name, reason, message string) {
	e.warn(&corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}, reason, message)
}

func (e *Events) warn(about *corev1.ObjectReference, reason, message string) {
	e.recorder.Eventf(about, corev1.EventTypeWarning, reason, "%.*s", maxEventMessage, message)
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
