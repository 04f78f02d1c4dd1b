//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// busybox has sh, sleep, cat, dd, true, taskset and nc, and the other applets as `busybox APPLET`.
const busybox = "localhost/busybox:lab"

// newPod returns a pod that is bound to the node already, and is never restarted.
func newPod(name string, containers ...corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: podNamespace},
		Spec: corev1.PodSpec{
			NodeName:                      nodeName,
			Containers:                    containers,
			RestartPolicy:                 corev1.RestartPolicyNever,
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
		},
	}
}

// shared returns a container that asks for nothing, and sleeps unless it is given a command.
func shared(name string, command ...string) corev1.Container {
	if len(command) == 0 {
		// As process 1, a bare sleep would ignore SIGTERM and make every deletion wait.
		command = []string{"sh", "-c", "trap exit TERM; sleep 2147483647 & wait"}
	}
	return corev1.Container{Name: name, Image: busybox, Command: command}
}

// pinned is like shared, with limits that give it CPUs of its own in a Guaranteed pod.
func pinned(name string, cpus int, memory string, command ...string) corev1.Container {
	container := shared(name, command...)
	container.Resources.Limits = corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse(strconv.Itoa(cpus)),
		corev1.ResourceMemory: resource.MustParse(memory),
	}
	return container
}

// createPod keeps pod in the cluster until the test ends. It does not wait.
func createPod(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	created, err := core.Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	must(t, err)
	t.Cleanup(func() { deletePod(t, created) })
	return created
}

// startPod creates pod and waits until it runs.
func startPod(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	return awaitPod(t, createPod(t, pod), corev1.PodRunning)
}

// awaitPod waits for a phase, and fails at once if the pod ends in another.
func awaitPod(t *testing.T, pod *corev1.Pod, phase corev1.PodPhase) *corev1.Pod {
	t.Helper()
	var live *corev1.Pod
	eventually(t, fmt.Sprintf("pod %s to be %s", pod.Name, phase), func() (err error) {
		if live, err = core.Pods(pod.Namespace).Get(context.Background(), pod.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		err = fmt.Errorf("pod %s is %s: %s %s", pod.Name, live.Status.Phase, live.Status.Reason, live.Status.Message)
		switch live.Status.Phase {
		case phase:
			return nil
		case corev1.PodSucceeded, corev1.PodFailed:
			must(t, err)
		}
		return err
	})
	return live
}

// deletePod deletes pods together, and waits until they are gone.
func deletePod(t *testing.T, pods ...*corev1.Pod) {
	t.Helper()
	eventually(t, "pods to be deleted", func() error {
		var left error
		for _, pod := range pods {
			if err := core.Pods(pod.Namespace).Delete(context.Background(), pod.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				left = errors.Join(left, err, fmt.Errorf("pod %s is still there", pod.Name))
			}
		}
		return left
	})
}

// podEvents returns a created pod's events, a line each, as "Type Reason: message".
func podEvents(pod *corev1.Pod) (string, error) {
	selector := fields.OneTermEqualSelector("involvedObject.uid", string(pod.UID)).String()
	events, err := core.Events(pod.Namespace).List(context.Background(), metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	for _, event := range events.Items {
		fmt.Fprintf(&lines, "%s %s: %s\n", event.Type, event.Reason, event.Message)
	}
	return lines.String(), nil
}

// awaitEvent waits until one of a created pod's events holds text.
func awaitEvent(t *testing.T, pod *corev1.Pod, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("an event of pod %s with %q", pod.Name, text), func() error {
		events, err := podEvents(pod)
		if err == nil && !strings.Contains(events, text) {
			err = fmt.Errorf("its events are:\n%s", events)
		}
		return err
	})
}
