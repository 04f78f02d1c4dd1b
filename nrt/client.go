package nrt

import (
	"context"
	"encoding/json"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/topokeeper/topokeeper/internal/kube"
)

const (
	objectResource = "noderesourcetopologies"
	requestTimeout = 10 * time.Second
)

// objectClient reads and writes one object. The API's generated client would link every Kubernetes API group.
type objectClient struct {
	name     string
	rest     *rest.RESTClient
	metadata metadata.ResourceInterface
}

func newObjectClient(config *rest.Config, name string) (*objectClient, error) {
	config = dynamic.ConfigFor(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha2.SchemeGroupVersion
	config.QPS = -1 // The caller paces the writes.
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	meta, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &objectClient{name: name, rest: client, metadata: meta.Resource(v1alpha2.SchemeGroupVersion.WithResource(objectResource))}, nil
}

// listWatch follows only the object's metadata, which is enough to know that it changed.
func (c *objectClient) listWatch() *cache.ListWatch {
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, c.name).String()
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = selector
			return c.metadata.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return c.metadata.Watch(ctx, options)
		},
	}
}

func (c *objectClient) get(ctx context.Context) (*v1alpha2.NodeResourceTopology, error) {
	object := &v1alpha2.NodeResourceTopology{}
	return object, send(ctx, c.rest.Get().Resource(objectResource).Name(c.name), object)
}

// write creates the object, or replaces the version that it names, and gives it its new metadata.
func (c *objectClient) write(ctx context.Context, object *v1alpha2.NodeResourceTopology) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	request := c.rest.Post()
	if object.ResourceVersion != "" {
		request = c.rest.Put().Name(c.name)
	}
	var stored metav1.PartialObjectMetadata
	request.Resource(objectResource).Param("fieldManager", kube.FieldManager).Param("fieldValidation", metav1.FieldValidationIgnore).
		SetHeader("Content-Type", runtime.ContentTypeJSON).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json").Body(body)
	if err := send(ctx, request, &stored); err != nil {
		return err
	}
	object.ObjectMeta = stored.ObjectMeta
	return nil
}

// send leaves retries to the publisher, which has a newer object by then.
func send(ctx context.Context, request *rest.Request, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}
