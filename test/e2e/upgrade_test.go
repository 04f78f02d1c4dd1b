//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

var upgrades = flag.Int("upgrades", 3, "upgrades that denied pods must outlast, before the rollback")

const unwelcomeRule = `package topokeeper.rules.unwelcome

deny contains "this pod is unwelcome" if input.pod.labels.unwelcome
`

// installUnwelcomeRule puts the rule in force through the chart until the test ends. It returns the flags that keep it so.
func installUnwelcomeRule(t *testing.T, flags ...string) []string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "unwelcome.rego")
	must(t, os.WriteFile(file, []byte(unwelcomeRule), 0o644))
	flags = append(flags, "--set-file", `policies.unwelcome\.rego=`+file)
	// A new agent has the rule from its start.
	t.Cleanup(func() { must(t, install()) })
	must(t, install(append(flags, "--set-string", "agent.podAnnotations.revision=0")...))
	return flags
}

func unwelcomePod(name string, container corev1.Container) *corev1.Pod {
	pod := newPod(name, container)
	pod.Labels = map[string]string{"unwelcome": "true"}
	return pod
}

// hurryRetries has the kubelet try the pods' containers again every two seconds until the test ends.
// It does so after each change to a pod, and otherwise only every ten.
func hurryRetries(t *testing.T, pods ...*corev1.Pod) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			for _, pod := range pods {
				nudge := fmt.Appendf(nil, `{"metadata": {"annotations": {"e2e/nudge": %q}}}`, time.Now())
				_, _ = core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, nudge, metav1.PatchOptions{}) // It may be gone.
			}
		}, 2*time.Second)
	})
}

func TestDenialsHoldThroughUpgrades(t *testing.T) {
	flags := installUnwelcomeRule(t)
	var pods []*corev1.Pod
	for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure, corev1.RestartPolicyAlways} {
		pod := unwelcomePod(strings.ToLower(string(policy)), pinned("app", 1, "64Mi"))
		pod.Spec.RestartPolicy = policy
		pods = append(pods, createPod(t, pod))
	}
	for _, pod := range pods {
		awaitEvent(t, pod, "this pod is unwelcome")
	}
	hurryRetries(t, pods...)

	replace := func(step string, change func()) {
		t.Helper()
		before, err := agentPod()
		must(t, err)
		change()
		if after, err := agentPod(); err != nil || after.UID == before.UID {
			t.Fatalf("%s did not replace the agent: %v", step, err)
		}
		// A container that had started would not be tried again, so a later denial shows that none did.
		since := time.Now().Add(time.Second).Format(time.RFC3339)
		for _, pod := range pods {
			eventually(t, "a denial of pod "+pod.Name+" after "+step, func() error {
				live, err := core.Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
				must(t, err)
				if status := live.Status.ContainerStatuses; len(status) > 0 && status[0].ContainerID != "" {
					must(t, fmt.Errorf("pod %s got a container during %s: %+v", pod.Name, step, status[0].State))
				}
				out, err := run("", cli, "decisions", "--at", "node", "--action", "deny", "--pod", pod.Name, "--since", since)
				if err == nil && !strings.Contains(out, "unwelcome") {
					err = fmt.Errorf("the log has:\n%s", out)
				}
				return err
			})
		}
	}
	for revision := 1; revision <= *upgrades; revision++ {
		replace(fmt.Sprint("upgrade ", revision), func() {
			must(t, install(append(flags, "--set-string", fmt.Sprint("agent.podAnnotations.revision=", revision))...))
		})
	}
	replace("the rollback", func() {
		helm(t, "rollback", release)
		must(t, awaitRollout())
	})

	// The last agent has taken over the object too.
	deletePod(t, pods...)
	awaitAvailable(t, "cpu", 3, 4)
}

func TestAnEvictedPodFreesItsCPUs(t *testing.T) {
	installUnwelcomeRule(t, "--set", "config.rules.unwelcome.onDeny=evict")
	pod := createPod(t, unwelcomePod("evicted", pinned("app", 4, "64Mi")))
	awaitAvailable(t, "cpu", 3, 0)
	hurryRetries(t, pod)
	eventually(t, "the pod to be evicted", func() error {
		if _, err := core.Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading it gives the error %w", err)
		}
		return nil
	})
	awaitAvailable(t, "cpu", 3, 4)
	if evictions, err := metric("topokeeper_evictions_total", `result="evicted"`); err != nil || evictions != 1 {
		t.Errorf("the agent counts %v evictions: %v", evictions, err)
	}
}
