package standin

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// collection serves the list and the watch of one kind.
type collection struct {
	kind         schema.GroupVersionKind
	format       runtime.SerializerInfo
	streamsLists bool

	mu sync.Mutex
	// history has every write. An object's resource version is its place there, counted from 1.
	history []kube.Object
	// current has the newest version of each object, and places says where.
	current []runtime.Object
	places  map[string]int
	// grown is closed and replaced at each write.
	grown chan struct{}
}

func newCollection(kind schema.GroupVersionKind, mediaType string, streamsLists bool) *collection {
	format, _ := runtime.SerializerInfoForMediaType(serializer.NewCodecFactory(kube.Scheme).SupportedMediaTypes(), mediaType)
	return &collection{kind: kind, format: format, streamsLists: streamsLists, places: map[string]int{}, grown: make(chan struct{})}
}

func (c *collection) put(object kube.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	object.GetObjectKind().SetGroupVersionKind(c.kind)
	object.SetResourceVersion(strconv.Itoa(len(c.history) + 1))
	c.history = append(c.history, object)
	key := cache.MetaObjectToName(object).String()
	if place, known := c.places[key]; known {
		c.current[place] = object
	} else {
		c.places[key], c.current = len(c.current), append(c.current, object)
	}
	close(c.grown)
	c.grown = make(chan struct{})
}

func (c *collection) get(key string) runtime.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place, known := c.places[key]; known {
		return c.current[place]
	}
	return nil
}

func (c *collection) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch query := r.URL.Query(); {
	case !query.Has("watch"):
		limit, _ := strconv.Atoi(query.Get("limit"))
		c.write(w, c.page(query.Get("continue"), limit))
	case !query.Has("sendInitialEvents"):
		seen, _ := strconv.Atoi(query.Get("resourceVersion"))
		c.watch(w, r, seen, false)
	case c.streamsLists:
		c.watch(w, r, 0, true)
	default:
		http.Error(w, "sendInitialEvents is not served", http.StatusUnprocessableEntity)
	}
}

func (c *collection) write(w http.ResponseWriter, object runtime.Object) {
	w.Header().Set("Content-Type", c.format.MediaType)
	_ = c.format.Serializer.Encode(object, w) // The client may have left.
}

func (c *collection) empty(kind string) runtime.Object {
	object, err := kube.Scheme.New(c.kind.GroupVersion().WithKind(kind))
	utilruntime.Must(err)
	object.GetObjectKind().SetGroupVersionKind(c.kind.GroupVersion().WithKind(kind))
	return object
}

// page has the version at which the list began, so the watch that follows repeats what has changed since.
func (c *collection) page(token string, limit int) runtime.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	version, start, end := len(c.history), 0, len(c.current)
	_, _ = fmt.Sscanf(token, "%d/%d", &version, &start) // The first page has no token.
	list := c.empty(c.kind.Kind + "List")
	position, err := meta.ListAccessor(list)
	utilruntime.Must(err)
	position.SetResourceVersion(strconv.Itoa(version))
	if limit > 0 && start+limit < end {
		end = start + limit
		position.SetContinue(fmt.Sprintf("%d/%d", version, end))
	}
	utilruntime.Must(meta.SetList(list, c.current[start:end]))
	return list
}

// watch sends the writes after the first seen ones. For a streamed list, a bookmark marks where it has caught up.
func (c *collection) watch(w http.ResponseWriter, r *http.Request, seen int, owesBookmark bool) {
	w.Header().Set("Content-Type", c.format.MediaType+";stream=watch")
	buffered := bufio.NewWriterSize(w, 64<<10)
	events := streaming.NewEncoder(c.format.StreamSerializer.NewFrameWriter(buffered), c.format.StreamSerializer)
	var encoded bytes.Buffer
	// A client takes a watch that is silent for too long, or that outlasts its timeout, for lost.
	bookmarks, timeout := time.NewTicker(time.Minute), (<-chan time.Time)(nil)
	defer bookmarks.Stop()
	if seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds")); seconds > 0 {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	send := func(what watch.EventType, object runtime.Object) {
		encoded.Reset()
		utilruntime.Must(c.format.Serializer.Encode(object, &encoded))
		_ = events.Encode(&metav1.WatchEvent{Type: string(what), Object: runtime.RawExtension{Raw: encoded.Bytes()}}) // Flush reports it.
	}
	for {
		c.mu.Lock()
		news, grown := c.history[seen:], c.grown
		c.mu.Unlock()
		for _, object := range news {
			send(watch.Modified, object) // A reflector treats an addition alike.
		}
		if seen += len(news); owesBookmark {
			send(watch.Bookmark, c.bookmark(seen, map[string]string{metav1.InitialEventsAnnotationKey: "true"}))
			owesBookmark = false
		}
		if buffered.Flush() != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-grown:
		case <-bookmarks.C:
			send(watch.Bookmark, c.bookmark(seen, nil))
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func (c *collection) bookmark(version int, annotations map[string]string) runtime.Object {
	object := c.empty(c.kind.Kind)
	metadata, err := meta.Accessor(object)
	utilruntime.Must(err)
	metadata.SetResourceVersion(strconv.Itoa(version))
	metadata.SetAnnotations(annotations)
	return object
}
