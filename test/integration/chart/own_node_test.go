//go:build integration && linux

package chart

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/test/apiserver"
)

// objectsAs returns a client with a token of one of the chart's accounts. With a node, it is the token of a pod there.
func objectsAs(t *testing.T, api *apiserver.Server, account, node string) dynamic.ResourceInterface {
	t.Helper()
	request := &authenticationv1.TokenRequest{}
	if node != "" {
		pod, err := api.Core.Pods("numa").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: account},
			Spec:       corev1.PodSpec{NodeName: node, ServiceAccountName: account, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{})
		must(t, err)
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	request, err := api.Core.ServiceAccounts("numa").CreateToken(t.Context(), account, request, metav1.CreateOptions{})
	must(t, err)
	config := rest.CopyConfig(api.Config)
	config.BearerToken = request.Status.Token
	return dynamic.NewForConfigOrDie(config).Resource(v1alpha2.SchemeGroupVersion.WithResource("noderesourcetopologies"))
}

func TestAnAgentChangesOnlyItsOwnNodesObject(t *testing.T) {
	// On OpenShift the agent may also delete.
	rendered := render(t, everything+"platform: openshift")
	ctx := t.Context()
	api, err := apiserver.Start(ctx)
	must(t, err)
	t.Cleanup(api.Close)
	must(t, api.InstallCRD(ctx))
	// The server takes all of the chart but for other projects' kinds, which also shows that the rest is valid.
	manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: numa}}"
	for key, document := range rendered {
		switch kind, _, _ := strings.Cut(key, "/"); kind {
		case "CustomResourceDefinition", "PodMonitor", "PrometheusRule", "SecurityContextConstraints":
		default:
			manifest += "\n---\n" + string(document)
		}
	}
	create := exec.Command("kubectl", "--kubeconfig", api.Kubeconfig, "create", "-f", "-")
	create.Stdin = strings.NewReader(manifest)
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("kubectl create: %v\n%s", err, out)
	}
	for _, node := range []string{"own", "other"} {
		_, err := api.AddNode(ctx, node)
		must(t, err)
	}
	agent, unbound, cleanup := objectsAs(t, api, "topokeeper-agent", "own"), objectsAs(t, api, "topokeeper-agent", ""), objectsAs(t, api, "topokeeper-cleanup", "own")
	object := func(name string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": v1alpha2.SchemeGroupVersion.String(), "kind": "NodeResourceTopology", "metadata": map[string]any{"name": name}, "zones": []any{},
		}}
	}
	refusal := func(err error, message string) error {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), message) {
			return errors.Join(fmt.Errorf("want a refusal with %q", message), err)
		}
		return nil
	}
	const notYours = "the agent on own may change only the object of that node"

	// A new policy takes a moment to come into force.
	var last error
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := agent.Create(ctx, object("other"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		last = refusal(err, notYours)
		return last == nil, nil
	})
	must(t, errors.Join(err, last))

	_, err = unbound.Create(ctx, object("own"), metav1.CreateOptions{})
	must(t, refusal(err, "names no node"))

	own, err := agent.Create(ctx, object("own"), metav1.CreateOptions{})
	must(t, err)
	own.SetLabels(map[string]string{"changed": "true"})
	_, err = agent.Update(ctx, own, metav1.UpdateOptions{})
	must(t, err)
	must(t, agent.Delete(ctx, "own", metav1.DeleteOptions{}))

	other, err := api.NRTs().Create(ctx, object("other"), metav1.CreateOptions{})
	must(t, err)
	other.SetLabels(map[string]string{"changed": "true"})
	_, err = agent.Update(ctx, other, metav1.UpdateOptions{})
	must(t, refusal(err, notYours))
	must(t, refusal(agent.Delete(ctx, "other", metav1.DeleteOptions{}), notYours))
	must(t, cleanup.Delete(ctx, "other", metav1.DeleteOptions{}))
}
