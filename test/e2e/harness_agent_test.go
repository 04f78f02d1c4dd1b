//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

var nrtResource = v1alpha2.SchemeGroupVersion.WithResource("noderesourcetopologies")

func readNRT() (*v1alpha2.NodeResourceTopology, error) {
	live, err := cluster.Resource(nrtResource).Get(context.Background(), nodeName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var object v1alpha2.NodeResourceTopology
	return &object, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &object)
}

// available returns what is free of a resource in each zone that has it, in the zones' order.
func available(object *v1alpha2.NodeResourceTopology, name string) []int64 {
	var free []int64
	for _, zone := range object.Zones {
		for _, resource := range zone.Resources {
			if resource.Name == name {
				free = append(free, resource.Available.Value())
			}
		}
	}
	return free
}

func attribute(object *v1alpha2.NodeResourceTopology, name string) string {
	for _, attribute := range object.Attributes {
		if attribute.Name == name {
			return attribute.Value
		}
	}
	return ""
}

// awaitAvailable waits until the zones have this much of a resource free; with no figures, until none has it.
func awaitAvailable(t *testing.T, name string, want ...int64) {
	t.Helper()
	eventually(t, fmt.Sprintf("available %s to be %v", name, want), func() error {
		object, err := readNRT()
		if err == nil && !slices.Equal(available(object, name), want) {
			err = fmt.Errorf("it is %v", available(object, name))
		}
		return err
	})
}

// awaitAttribute waits until the object has an attribute with this value.
func awaitAttribute(t *testing.T, name, want string) {
	t.Helper()
	eventually(t, fmt.Sprintf("attribute %s to be %q", name, want), func() error {
		object, err := readNRT()
		if err == nil && attribute(object, name) != want {
			err = fmt.Errorf("it is %q", attribute(object, name))
		}
		return err
	})
}

// agentPod returns the agent's pod, ready or not.
func agentPod() (*corev1.Pod, error) {
	pods, err := core.Pods(release).List(context.Background(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=agent"})
	if err != nil {
		return nil, err
	}
	if len(pods.Items) != 1 {
		return nil, fmt.Errorf("the agent has %d pods", len(pods.Items))
	}
	return &pods.Items[0], nil
}

// agentGet returns the body of one of the agent's HTTP endpoints, if its status is 200.
func agentGet(path string) (string, error) {
	pod, err := agentPod()
	if err != nil {
		return "", err
	}
	if pod.Status.PodIP == "" {
		return "", errors.New("the agent has no address")
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	port := strconv.Itoa(int(pod.Spec.Containers[0].Ports[0].ContainerPort))
	response, err := client.Get("http://" + net.JoinHostPort(pod.Status.PodIP, port) + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// metric scrapes the agent and adds up the series of this name that have all the labels, each
// written as `zone="node-0"`. It is an error that there is none.
func metric(name string, labels ...string) (float64, error) {
	page, err := agentGet("/metrics")
	if err != nil {
		return 0, err
	}
	return metricIn(page, name, labels...)
}

// metricIn is metric for a page from agentGet("/metrics"), to read several figures of one moment.
func metricIn(page, name string, labels ...string) (float64, error) {
	sum, found := 0.0, false
	for line := range strings.Lines(page) {
		lacks := func(label string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		}
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, err
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("the agent has no series %s%v", name, labels)
	}
	return sum, nil
}

// awaitAgent waits until the agent is ready.
func awaitAgent(t *testing.T) {
	t.Helper()
	eventually(t, "the agent to be ready", func() error {
		_, err := agentGet("/readyz")
		return err
	})
}

// agentProcess gives the agent's process ID in a script on the node.
const agentProcess = `$(ps -o pid,args | awk '$2 ~ /topokeeper$/ && $3 == "agent" {print $1}')`

// killAgent sends the agent SIGKILL and returns when it is dead. The kubelet starts it again
// within seconds; awaitAgent waits for that.
func killAgent(t *testing.T) {
	t.Helper()
	t.Cleanup(func() { awaitAgent(t) })
	onNode(t, "pid="+agentProcess+` && kill -KILL $pid && while [ -e /proc/$pid ]; do sleep 0.2; done`)
}

// setPolicies replaces the files of the policies ConfigMap until the test ends. It returns once they
// are in the agent's volume, a moment before the agent has compiled them.
func setPolicies(t *testing.T, files map[string]string) {
	t.Helper()
	setVolume(t, "policies", files)
}

func setVolume(t *testing.T, volume string, files map[string]string) {
	t.Helper()
	old, err := core.ConfigMaps(release).Get(t.Context(), release+"-"+volume, metav1.GetOptions{})
	must(t, err)
	t.Cleanup(func() { writeVolume(t, volume, old.Data) })
	writeVolume(t, volume, files)
}

func writeVolume(t *testing.T, volume string, files map[string]string) {
	t.Helper()
	ctx := context.Background()
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/data", "value": files}})
	must(t, err)
	_, err = core.ConfigMaps(release).Patch(ctx, release+"-"+volume, types.JSONPatchType, patch, metav1.PatchOptions{})
	must(t, err)

	var want string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		want += name + "\n" + files[name]
	}
	eventually(t, "the agent's "+volume+" volume to change", func() error {
		pod, err := agentPod()
		if err != nil {
			return err
		}
		// A change to a pod makes the kubelet refresh its volumes now, not at its next round.
		nudge := fmt.Appendf(nil, `{"metadata": {"annotations": {"e2e/nudge": %q}}}`, time.Now())
		if _, err := core.Pods(release).Patch(ctx, pod.Name, types.MergePatchType, nudge, metav1.PatchOptions{}); err != nil {
			return err
		}
		time.Sleep(time.Second)
		dir := fmt.Sprintf("/var/lib/kubelet/pods/%s/volumes/kubernetes.io~configmap/%s/..data", pod.UID, volume)
		got, err := tryOnNode("cd " + dir + " && for file in $(ls); do echo $file; cat $file; done")
		if err == nil && got != want {
			err = fmt.Errorf("it holds:\n%s", got)
		}
		return err
	})
}
