//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// workloadOf returns a manifest whose pods have five CPUs. Spec and podSpec are more fields, each with a comma after it.
func workloadOf(apiVersion, kind, spec, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: infer}, spec: {%s template: {metadata: {labels: {app: infer}},
		spec: {%s containers: [{name: main, image: app, resources: {limits: {cpu: 5, memory: 1Gi}}}]}}}}`, apiVersion, kind, spec, podSpec)
}

func (r *rig) createObject(resource, manifest string) *unstructured.Unstructured {
	r.t.Helper()
	var object unstructured.Unstructured
	must(r.t, yaml.Unmarshal([]byte(manifest), &object))
	client := r.api.Dynamic.Resource(object.GroupVersionKind().GroupVersion().WithResource(resource))
	namespace := r.name
	if resource == "deviceclasses" {
		namespace = ""
	}
	created, err := client.Namespace(namespace).Create(r.ctx, &object, metav1.CreateOptions{})
	must(r.t, err)
	return created
}

func TestExplainPlacesWorkloadsOnAPool(t *testing.T) {
	pool, selector := startPool(t, api, defaultKubelet, defaultKubelet)
	a, b := pool[0], pool[1]
	file := func(manifest string, flags ...string) []string {
		a.write("workload.yaml", manifest)
		return append([]string{"explain", selector, "-n", a.name, "-f", a.Path("workload.yaml")}, flags...)
	}
	const selects = "selector: {matchLabels: {app: infer}},"
	deployment := func(replicas int, podSpec string) string {
		return workloadOf("apps/v1", "Deployment", fmt.Sprint(selects, " replicas: ", replicas, ","), podSpec)
	}

	// Each node takes one pod in each zone, where the scheduler would count three.
	a.awaitAnswer(1, file(deployment(5, "")), "infer: 4 of 5 pods fit", b.name+" 2 fits 1 in node-0, 1 in node-1; then no zone fits")
	a.awaitAnswer(0, file(deployment(5, ""), "--replicas=4"), "4 of 4 pods fit")
	a.awaitAnswer(0, []string{"capacity", selector, "--request=cpu=5,memory=1Gi"},
		a.name+" 2 3 5 cpu (too few together), 4 "+sim.GPU+" (by cpu)", "4 more such pods fit. The scheduler, which sees only totals, would count 6.")
	a.awaitAnswer(0, file(workloadOf("apps/v1", "DaemonSet", selects, "")), "2 of 2 pods fit")

	// The scheduler's constraints choose the nodes.
	a.awaitAnswer(1, file(deployment(4, "nodeSelector: {name: "+b.name+"},")), "2 of 4 pods fit", "rule out 1 of the 2 nodes")
	avoid := "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: DoesNotExist}]}]}}},"
	a.awaitAnswer(1, file(deployment(1, avoid)), "fits on 0 of 2 nodes", "rule out 2 of the 2 nodes")
	b.editNode(func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
	})
	a.awaitAnswer(1, file(deployment(4, "")), "2 of 4 pods fit")
	a.awaitAnswer(0, file(deployment(4, "tolerations: [{key: team, operator: Exists}],")), "4 of 4 pods fit")
	a.awaitAnswer(0, []string{"capacity", selector, "--request=cpu=5,memory=1Gi"}, "2 more such pods fit", "rule out 1 of the 2 nodes")
	b.editNode(func(node *corev1.Node) { node.Spec.Taints = nil })

	// Of a workload in the cluster, only the pods without a node count.
	a.createObject("deployments", deployment(4, ""))
	running := a.Pinned("infer-0", 2, 3, 4, 5, 6)
	running.Labels = map[string]string{"app": "infer"}
	a.admit(running)
	a.awaitRoom()
	for _, name := range []string{"deploy/infer", "deployments.apps/infer", "Deployment/infer"} {
		a.awaitAnswer(0, []string{"explain", selector, "-n", a.name, name}, "3 of 3 more pods, beside the 1 placed, fit")
	}
	a.awaitAnswer(1, []string{"explain", selector, "-n", a.name, "deploy/infer", "--replicas=5"}, "3 of 4 more pods")
	a.awaitAnswer(2, []string{"explain", "-n", a.name, "deploy/none"}, `deployments.apps "none" not found`)
	a.awaitAnswer(2, []string{"explain", "nokind/none"}, `in namespace nokind: pods "none" not found`)

	// A kind without a selector finds its pods through their owners.
	cron := a.createObject("cronjobs", `{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "@daily", jobTemplate: {spec: {parallelism: 2,
		template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}}}`)
	ownedBy := func(owner *unstructured.Unstructured) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: batch/v1, kind: %s, name: %s, uid: %s, controller: true}]", owner.GetKind(), owner.GetName(), owner.GetUID())
	}
	job := a.createObject("jobs", `{apiVersion: batch/v1, kind: Job, metadata: {name: run, `+ownedBy(cron)+`},
		spec: {parallelism: 3, completions: 9, template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}`)
	a.createObject("pods", `{apiVersion: v1, kind: Pod, metadata: {name: run-0, `+ownedBy(job)+`}, spec: {nodeName: `+a.name+`, containers: [{name: main, image: app}]}}`)
	a.awaitAnswer(0, []string{"explain", selector, "-n", a.name, "cj/nightly"}, "1 of 1 more pods, beside the 1 placed, fit")
	must(t, unstructured.SetNestedField(job.Object, int64(7), "status", "succeeded"))
	_, err := api.Dynamic.Resource(schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}).Namespace(a.name).UpdateStatus(a.ctx, job, metav1.UpdateOptions{})
	must(t, err)
	a.awaitAnswer(0, []string{"explain", selector, "-n", a.name, "job/run"}, "2 of 2 pods fit")

	// A pod in a namespace that is named like a kind wins.
	_, err = api.Core.Namespaces().Create(a.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "deploy"}}, metav1.CreateOptions{})
	must(t, err)
	_, err = api.Core.Pods("deploy").Create(a.ctx, podOf("deploy/infer", "main cpu=1"), metav1.CreateOptions{})
	must(t, err)
	a.awaitAnswer(0, []string{"explain", selector, "-n", a.name, "deploy/infer"}, "deploy/infer fits on 2 of 2 nodes")
}

func (r *rig) manifest(pod *corev1.Pod) string {
	r.t.Helper()
	data, err := yaml.Marshal(pod)
	must(r.t, err)
	r.write("pod.yaml", string(data))
	return r.Path("pod.yaml")
}

func TestAResourceThatADeviceClassServesIsLeftToTheScheduler(t *testing.T) {
	server, err := apiserver.Start(t.Context(), "--feature-gates=DRAExtendedResource=true")
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.InstallCRD(t.Context()))
	pool, selector := startPool(t, server, defaultKubelet)
	r := pool[0]
	explain := []string{"explain", selector, "-f", r.manifest(podOf("ml/fpga", "main example.com/fpga=1"))}
	r.awaitAnswer(1, explain, "The node has no example.com/fpga")
	r.createObject("deviceclasses", `{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: fpga}, spec: {extendedResourceName: example.com/fpga}}`)
	r.awaitAnswer(0, explain, "example.com/fpga comes from DRA, so it is left to the scheduler")
}

func TestATenantNeedsNoAgentAndSeesNoOtherPod(t *testing.T) {
	pool, selector := startPool(t, api, defaultKubelet)
	r := pool[0]
	r.admit(r.Pinned("secret-project", 2, 3, 4, 5, 6, 7))
	r.awaitRoom()
	gate, err := api.NewGate()
	must(t, err)
	t.Cleanup(gate.Close)
	as := func(user string, rules ...rbacv1.PolicyRule) string {
		config, err := api.User(r.ctx, r.name+"-"+user, rules...)
		must(t, err)
		gated := *gate.Config
		gated.Impersonate = config.Impersonate
		must(t, apiserver.WriteKubeconfig(&gated, r.Path(user)))
		return "--kubeconfig=" + r.Path(user)
	}
	rooms := rbacv1.PolicyRule{APIGroups: []string{"topology.node.k8s.io"}, Resources: []string{"noderesourcetopologies"}, Verbs: []string{"get", "list"}}
	tenant := as("tenant", rooms, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list"}})

	r.awaitAnswer(0, []string{"capacity", tenant, selector, "--request=cpu=4,memory=1Gi"},
		"At most 2 more such pods fit.", `cannot list resource "pods"`, "the ClusterRole view")
	large := []string{"explain", tenant, selector, "-f", r.manifest(podOf("ml/large", "main cpu=9 memory=1Gi"))}
	r.awaitAnswer(1, large, "node-0 cpu 9 1 8 -", "change cpu of container main from 9 to 8", "the Role topokeeper-user")
	for _, format := range []string{"table", "json"} {
		if out, _ := process.Command(binary, "", append(large, "-o", format)...).CombinedOutput(); len(out) == 0 || strings.Contains(string(out), "secret-project") {
			t.Errorf("the tenant sees:\n%s", out)
		}
	}
	if i := slices.IndexFunc(gate.Requests(), func(request string) bool {
		return !strings.HasPrefix(request, "GET ") || strings.Contains(request, "portforward")
	}); i >= 0 {
		t.Errorf("the tenant's commands made the request %s", gate.Requests()[i])
	}

	r.awaitAnswer(0, []string{"capacity", as("rooms", rooms), "--node", r.name, "--request=cpu=4,memory=1Gi"}, "At most 2", `cannot get resource "nodes"`, "topokeeper-tenant")
	r.awaitAnswer(2, []string{"capacity", as("nobody"), "--request=cpu=4,memory=1Gi"}, `cannot list resource "noderesourcetopologies"`, "topokeeper-tenant")
}

func TestExplainSaysWhatTheObjectAndTheModelLeaveOut(t *testing.T) {
	pool, selector := startPool(t, api, defaultKubelet)
	r := pool[0]
	r.admit(r.Pinned("hidden", 2, 3, 4))
	r.write("config.yaml", fmt.Sprintf(`{excludeList: {"*": [memory]}, podExclude: [{namespacePattern: %s, namePattern: hidden}]}`, r.name))
	pod := r.manifest(podOf("ml/new", "main cpu=2 memory=1Gi"))
	const excluded, freer = "memory is excluded from the node's object", "sees 3 more cpu free than the kubelet has, because the node's object excludes "
	r.awaitAnswer(0, []string{"explain", selector, "-f", pod}, excluded, freer+"some pods")
	r.awaitAnswer(0, []string{"explain", "--state-dir=" + r.Path("state"), "-f", pod}, excluded, freer+r.name+"/hidden")

	failed, err := api.Core.Pods(r.name).Get(r.ctx, r.bind(r.Pinned("failed", 8)).Name, metav1.GetOptions{})
	must(t, err)
	const message = "Allocate failed due to rpc error: code = Unknown desc = GPU has fallen off the bus, which is unexpected"
	failed.Status.Phase, failed.Status.Reason, failed.Status.Message = corev1.PodFailed, "UnexpectedAdmissionError", "Pod was rejected: "+message
	_, err = api.Core.Pods(r.name).UpdateStatus(r.ctx, failed, metav1.UpdateOptions{})
	must(t, err)
	r.awaitAnswer(0, []string{"explain", r.name + "/failed"}, "with UnexpectedAdmissionError", "The kubelet said: "+message)

	// A room that nobody keeps up is not passed off as current.
	r.stopAgent()
	r.admit(r.Pinned("unseen", 8, 9))
	r.awaitAnswer(0, []string{"capacity", selector, "--request=cpu=2,memory=1Gi"}, "the published state lags behind the node's pods")
}
