package apiserver

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// Root returns the directory of the checkout.
func Root() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
}

// InstallCRD installs the chart's NodeResourceTopology CRD, and returns when it is served.
func (s *Server) InstallCRD(ctx context.Context) error {
	root, err := Root()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(root, "deploy/helm/topokeeper/files/noderesourcetopologies.yaml"))
	if err != nil {
		return err
	}
	var crd unstructured.Unstructured
	if err := yaml.Unmarshal(data, &crd); err != nil {
		return err
	}
	crds := s.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	if _, err := crds.Create(ctx, &crd, metav1.CreateOptions{}); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := s.NRTs().List(ctx, metav1.ListOptions{})
		return err == nil, nil
	})
}

// NRTs returns a client for NodeResourceTopologies.
func (s *Server) NRTs() dynamic.ResourceInterface {
	return s.Dynamic.Resource(v1alpha2.SchemeGroupVersion.WithResource("noderesourcetopologies"))
}

// NRT reads a node's object.
func (s *Server) NRT(ctx context.Context, node string) (*v1alpha2.NodeResourceTopology, error) {
	stored, err := s.NRTs().Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	object := &v1alpha2.NodeResourceTopology{}
	return object, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, object)
}

// AddNode creates a Node.
func (s *Server) AddNode(ctx context.Context, name string) (*corev1.Node, error) {
	return s.Core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
}

// AddReadyNode creates a Node that a scheduler would use, as a 1.34 kubelet would register it.
func (s *Server) AddReadyNode(ctx context.Context, name string, allocatable corev1.ResourceList) error {
	node, err := s.Core.Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity: allocatable, Allocatable: allocatable, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.34.3"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	node.Spec.Taints = nil // The API server taints a new Node as not ready, and no controller runs to lift that.
	_, err = s.Core.Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return err
}

// SetPhase reports on a pod as the kubelet does once it has admitted it.
func (s *Server) SetPhase(ctx context.Context, namespace, name string, phase corev1.PodPhase) error {
	pod, err := s.Core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if pod.Status.Phase = phase; pod.Status.StartTime == nil {
		pod.Status.StartTime = new(metav1.Now())
	}
	_, err = s.Core.Pods(namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// DeletePod deletes a pod without waiting for a kubelet.
func (s *Server) DeletePod(ctx context.Context, namespace, name string) error {
	return s.Core.Pods(namespace).Delete(ctx, name, *metav1.NewDeleteOptions(0))
}
