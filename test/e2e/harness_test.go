//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	nodeName = "lab-node"
	// release is also its namespace, and the prefix of its objects' names.
	release      = "topokeeper"
	podNamespace = "default"

	repoRoot  = "../.."
	labScript = repoRoot + "/test/lab/numa-lab"
	chartDir  = repoRoot + "/deploy/helm/topokeeper"

	// patience bounds every wait. Only a failing test spends it.
	patience = 4 * time.Minute
)

// Clients with every right in the lab's cluster.
var (
	core    corev1client.CoreV1Interface
	cluster dynamic.Interface
)

func TestMain(m *testing.M) {
	if err := setUp(); err != nil {
		log.Fatalf("%v\n%s", err, diagnosis())
	}
	m.Run()
}

func setUp() error {
	if os.Getenv("NUMA_LAB_SHARE") == "" {
		log.Fatal("these tests run only inside the lab; use make e2e")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1
	core, cluster = corev1client.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)
	if _, err := run("", labScript, "load", repoRoot+"/dist/topokeeper.tar"); err != nil {
		return err
	}
	return install()
}

// install installs or upgrades the release, with only the given further flags, and waits for its pods.
func install(flags ...string) error {
	args := []string{
		"upgrade", "--install", release, chartDir, "--namespace", release, "--create-namespace", "--reset-values", "--set", "policyTimeout=1500ms",
		"--force-conflicts", // setVolume takes the ConfigMaps' fields from Helm.
	}
	if _, err := run("", "helm", slices.Concat(args, flags)...); err != nil {
		return err
	}
	return awaitRollout()
}

// awaitRollout waits until the release's pods are ready, and the agent that was replaced has left.
func awaitRollout() error {
	if _, err := run("", "kubectl", "--namespace", release, "rollout", "status", "daemonset,deployment", "--timeout", patience.String()); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(context.Background(), 500*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		_, err := agentGet("/readyz")
		return err == nil, nil
	})
}

// uninstall removes the release, and waits until its pods are gone.
func uninstall(t *testing.T) {
	t.Helper()
	helm(t, "uninstall", release, "--timeout", patience.String())
	kubectl(t, "--namespace", release, "wait", "--for=delete", "pods", "--all", "--timeout", patience.String())
}

func readFile(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

// run returns a program's standard output. The error of a failure holds its standard error too.
func run(stdin, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// cli is the program under test, built for this machine.
const cli = repoRoot + "/bin/topokeeper"

func mustRun(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := run("", program, args...)
	must(t, err)
	return out
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return mustRun(t, "kubectl", args...)
}

func helm(t *testing.T, args ...string) string {
	t.Helper()
	return mustRun(t, "helm", append(args, "--namespace", release)...)
}

// topokeeper runs the CLI outside the node, with the lab's kubeconfig.
func topokeeper(t *testing.T, args ...string) string {
	t.Helper()
	return mustRun(t, cli, args...)
}

// apply keeps a manifest's objects in the cluster until the test ends.
func apply(t *testing.T, manifest string) {
	t.Helper()
	t.Cleanup(func() {
		_, err := run(manifest, "kubectl", "delete", "--ignore-not-found", "--cascade=foreground", "--timeout", patience.String(), "-f", "-")
		must(t, err)
	})
	_, err := run(manifest, "kubectl", "apply", "-f", "-")
	must(t, err)
}

// eventually calls check until it returns nil, and otherwise fails the test with its last error.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			must(t, fmt.Errorf("waited %v for %s: %w", patience, what, err))
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// must ends the test on an error, with the state of the cluster, which is gone once the lab is down.
func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v\n%s", err, diagnosis())
	}
}

func diagnosis() string {
	var report strings.Builder
	for _, command := range []string{
		"kubectl get pods --all-namespaces",
		"kubectl get events --all-namespaces --field-selector type=Warning --sort-by .lastTimestamp | tail -n 15",
		"kubectl --namespace " + release + " logs --selector app.kubernetes.io/name=topokeeper --prefix --tail 40",
	} {
		out, _ := run("", "sh", "-c", command+" 2>&1") // A failure's message serves as well as the output.
		fmt.Fprintf(&report, "$ %s\n%s", command, out)
	}
	return report.String()
}
