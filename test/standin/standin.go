// Package standin serves pods, nodes, namespaces and NodeResourceTopologies as an API server would, as far as
// the guard asks. It is for the demo, which needs only Go, and for clusters too large for a real server on one machine.
//
// It validates nothing, ignores selectors, and keeps every version of every object.
package standin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// Server is a running stand-in.
type Server struct {
	Kubeconfig string

	http                                *httptest.Server
	pods, nodes, namespaces, topologies *collection
	// patching makes a patch's comparison of versions and its write one step.
	patching sync.Mutex
}

// Start serves on loopback, and writes a kubeconfig into dir. Unless streamsLists is set, it refuses
// a watch that asks for the initial objects, as servers before Kubernetes 1.34 mostly do.
func Start(dir string, streamsLists bool) (*Server, error) {
	s := &Server{
		Kubeconfig: filepath.Join(dir, "standin.kubeconfig"),
		pods:       newCollection(corev1.SchemeGroupVersion.WithKind("Pod"), runtime.ContentTypeProtobuf, streamsLists),
		nodes:      newCollection(corev1.SchemeGroupVersion.WithKind("Node"), runtime.ContentTypeProtobuf, streamsLists),
		namespaces: newCollection(corev1.SchemeGroupVersion.WithKind("Namespace"), runtime.ContentTypeProtobuf, streamsLists),
		topologies: newCollection(v1alpha2.SchemeGroupVersion.WithKind("NodeResourceTopology"), runtime.ContentTypeJSON, streamsLists),
	}
	mux := http.NewServeMux()
	mux.Handle("GET /api/v1/pods", s.pods)
	mux.Handle("GET /api/v1/nodes", s.nodes)
	mux.Handle("GET /api/v1/namespaces", s.namespaces)
	mux.Handle("GET /apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies", s.topologies)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods/{name}", s.getPod)
	mux.HandleFunc("PATCH /api/v1/namespaces/{namespace}/pods/{name}/status", s.nominate)
	s.http = httptest.NewServer(mux)
	err := clientcmd.WriteToFile(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{"standin": {Server: s.http.URL}},
		Contexts:       map[string]*clientapi.Context{"standin": {Cluster: "standin"}},
		CurrentContext: "standin",
	}, s.Kubeconfig)
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends all watches.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// Put adds or replaces an object, and gives it a resource version. The caller must not change it afterwards.
func (s *Server) Put(object kube.Object) {
	switch object.(type) {
	case *corev1.Pod:
		s.pods.put(object)
	case *corev1.Node:
		s.nodes.put(object)
	case *corev1.Namespace:
		s.namespaces.put(object)
	case *v1alpha2.NodeResourceTopology:
		s.topologies.put(object)
	default:
		panic(fmt.Sprintf("the stand-in does not serve %T", object))
	}
}

// Pod returns a copy of a pod, or nil.
func (s *Server) Pod(namespace, name string) *corev1.Pod {
	pod, _ := s.pods.get(namespace + "/" + name).(*corev1.Pod)
	return pod.DeepCopy()
}

func (s *Server) getPod(w http.ResponseWriter, r *http.Request) {
	if pod := s.Pod(r.PathValue("namespace"), r.PathValue("name")); pod != nil {
		s.pods.write(w, pod)
		return
	}
	http.NotFound(w, r)
}

// nominate takes the one patch that the guard sends.
func (s *Server) nominate(w http.ResponseWriter, r *http.Request) {
	var patch corev1.Pod
	if err := json.NewDecoder(r.Body).Decode(&patch); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.patching.Lock()
	defer s.patching.Unlock()
	pod := s.Pod(r.PathValue("namespace"), r.PathValue("name"))
	if pod == nil || pod.ResourceVersion != patch.ResourceVersion {
		http.Error(w, "no pod has the version "+strconv.Quote(patch.ResourceVersion), http.StatusConflict)
		return
	}
	pod.Status.NominatedNodeName = patch.Status.NominatedNodeName
	pod.ManagedFields = append(pod.ManagedFields, metav1.ManagedFieldsEntry{
		Manager: r.URL.Query().Get("fieldManager"), FieldsV1: metav1.NewFieldsV1(`{"f:status":{"f:nominatedNodeName":{}}}`),
	})
	s.Put(pod)
	s.pods.write(w, pod)
}
