package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// mirrorNodes follows the Nodes of a server, and passes on each list and failure.
func mirrorNodes(t *testing.T, paged bool, handler http.HandlerFunc) (lists chan []string, failures chan error) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	lists, failures = make(chan []string, 1000), make(chan error, 1000)
	mirror := Mirror[*corev1.Node, string]{
		Reduce:  func(node *corev1.Node) string { return node.Name },
		Replace: func(items map[string]string) { lists <- slices.Sorted(maps.Values(items)) },
		Update:  func(string, string) {}, Delete: func(string) {},
		Failed: func(err error) { failures <- err },
		Paged:  paged, patience: patience{answer: 1500 * time.Millisecond, quiet: 2 * time.Second},
	}
	go mirror.Run(t.Context(), cache.NewListWatchFromClient(client.RESTClient(), "nodes", "", fields.Everything()), &corev1.Node{})
	return lists, failures
}

func writeNodes(w http.ResponseWriter, next string, names ...string) {
	list := corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: next}}
	for _, name := range names {
		list.Items = append(list.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(list) // The client may have left.
}

func sendHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).Flush() // The client may have left.
}

func receive[T any](t *testing.T, from chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func TestAMirrorReportsAServerThatNeverAnswersAndRecovers(t *testing.T) {
	for _, stalls := range []string{"everything", "watches"} {
		for _, headers := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s stall, headers sent: %v", stalls, headers), func(t *testing.T) {
				t.Parallel()
				var healed atomic.Bool
				lists, failures := mirrorNodes(t, false, func(w http.ResponseWriter, r *http.Request) {
					watching := r.URL.Query().Has("watch")
					switch {
					case stalls == "watches" && r.URL.Query().Has("sendInitialEvents"), healed.Load() && watching:
						http.Error(w, "not served", http.StatusBadRequest)
					case healed.Load():
						writeNodes(w, "", "new")
					case watching || stalls == "everything":
						if headers {
							sendHeaders(w)
						}
						<-r.Context().Done()
					default:
						writeNodes(w, "", "old")
					}
				})
				if err := receive(t, failures); !errors.Is(err, errStalled) {
					t.Errorf("the failure is %q, want %q", err, errStalled)
				}
				healed.Store(true)
				for !slices.Equal(receive(t, lists), []string{"new"}) {
					continue
				}
			})
		}
	}
}

func TestAQuietWatchIsNoFailure(t *testing.T) {
	t.Parallel()
	timeouts := make(chan int, 100)
	_, failures := mirrorNodes(t, false, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			http.Error(w, "not served", http.StatusBadRequest)
		case query.Has("watch"):
			seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
			timeouts <- seconds
			sendHeaders(w)
			ctx, cancel := context.WithTimeout(r.Context(), time.Duration(seconds)*time.Second)
			defer cancel()
			<-ctx.Done()
		default:
			writeNodes(w, "", "a")
		}
	})
	if got := []int{receive(t, timeouts), receive(t, timeouts), receive(t, timeouts)}; got[0] < 300 || got[1] != 1 || got[2] < 300 {
		t.Errorf("the watches asked for %v seconds, want a long one, a short one to try the server, and a long one", got)
	}
	if len(failures) > 0 {
		t.Errorf("it failed with %q", <-failures)
	}
}

func TestAPagedMirrorNeverAsksForAWholeList(t *testing.T) {
	t.Parallel()
	lists, _ := mirrorNodes(t, true, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("watch"):
			http.Error(w, "not served", http.StatusBadRequest)
		case query.Get("limit") != "500" || query.Get("resourceVersion") != "":
			writeNodes(w, "", "asked for "+r.URL.RawQuery)
		case query.Has("continue"):
			writeNodes(w, "", "c")
		default:
			writeNodes(w, "next", "a", "b")
		}
	})
	for range 2 { // The second list follows a failed watch.
		if got := receive(t, lists); !slices.Equal(got, []string{"a", "b", "c"}) {
			t.Errorf("the list is %q, want a, b and c", got)
		}
	}
}
