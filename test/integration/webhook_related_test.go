//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/kernel"
)

// chartsWebhook returns the requests that the chart sends to /validate, and the rights that it gives the webhook.
func chartsWebhook(t *testing.T, judgeScale bool) (rules []admissionv1.RuleWithOperations, rights []rbacv1.PolicyRule) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		kernel.Lacks(t, "helm")
	}
	out, err := exec.Command("helm", "template", "topokeeper", "../../deploy/helm/topokeeper", fmt.Sprint("--set=webhook.enabled=true,webhook.judgeScale=", judgeScale)).Output()
	must(t, err)
	for document := range strings.SplitSeq(string(out), "\n---\n") {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Webhooks []admissionv1.ValidatingWebhook
			Rules    []rbacv1.PolicyRule
		}
		must(t, yaml.Unmarshal([]byte(document), &object))
		switch object.Kind + "/" + object.Metadata.Name {
		case "ValidatingWebhookConfiguration/topokeeper-webhook":
			rules = object.Webhooks[0].Rules
		case "ClusterRole/topokeeper-webhook":
			rights = object.Rules
		}
	}
	return rules, rights
}

func TestChartRegistersEveryKind(t *testing.T) {
	for _, judgeScale := range []bool{false, true} {
		want := []string{
			"/pods/resize", "/pods/ephemeralcontainers", "kueue.x-k8s.io/resourceflavors",
			"resource.k8s.io/resourceclaims", "resource.k8s.io/resourceclaimtemplates", "resource.k8s.io/devicetaintrules",
		}
		wantRead := []string{"trainer.kubeflow.org/trainingruntimes", "trainer.kubeflow.org/clustertrainingruntimes"}
		for _, kind := range objects.Kinds() {
			name := kind.Group + "/" + kind.Resource
			if want = append(want, name); judgeScale && kind.ScalePath != nil {
				want, wantRead = append(want, name+"/scale"), append(wantRead, name)
			}
		}
		var got, gotRead []string
		rules, rights := chartsWebhook(t, judgeScale)
		for _, rule := range rules {
			for _, resource := range rule.Resources {
				got = append(got, rule.APIGroups[0]+"/"+resource)
			}
		}
		for _, right := range rights {
			for _, resource := range right.Resources {
				if slices.Contains(right.Verbs, "get") {
					gotRead = append(gotRead, right.APIGroups[0]+"/"+resource)
				}
			}
		}
		for _, list := range [][]string{want, wantRead, got, gotRead} {
			slices.Sort(list)
		}
		if diff := cmp.Diff([][]string{want, wantRead}, [][]string{got, gotRead}); diff != "" {
			t.Errorf("judgeScale=%t: the requests sent, and the objects that may be read (-want +got):\n%s", judgeScale, diff)
		}
	}
}

const capRule = `# METADATA
# custom:
#   at: {webhook: deny}
package topokeeper.rules.cap

deny contains "more than 4 pods" if input.podSets[_].count > 4

deny contains "more than 4 CPUs" if units.parse(input.podSets[_].containers[_].resources.limits.cpu) > 4

deny contains "no debuggers" if input.podSets[_].containers[_].type == "ephemeral"
`

// The webhook has the chart's rules and rights, and no others.
func TestWebhookJudgesWhatARequestRefersTo(t *testing.T) {
	server, err := apiserver.Start(t.Context())
	must(t, err)
	defer server.Close()
	c, dir := newWarnedClient(t, server), t.TempDir()
	asJSON := func(value any) string {
		data, err := yaml.Marshal(value)
		must(t, err)
		data, err = yaml.YAMLToJSON(data)
		must(t, err)
		return string(data)
	}
	rules, rights := chartsWebhook(t, true)
	c.mustCreate(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: webhook}, rules: ` + asJSON(rights) + `}`)
	c.mustCreate(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: webhook},
		roleRef: {kind: ClusterRole, name: webhook}, subjects: [{kind: User, name: webhook}]}`)
	kubeconfig, err := clientcmd.LoadFromFile(server.Kubeconfig)
	must(t, err)
	for _, user := range kubeconfig.AuthInfos {
		user.Impersonate = "webhook"
	}
	kubeconfigFile := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*kubeconfig, kubeconfigFile))
	must(t, os.WriteFile(filepath.Join(dir, "cap.rego"), []byte(capRule), 0o600))
	for _, crd := range []string{
		topologyCRD,
		anyCRD("kueue.x-k8s.io", "v1beta2", "ResourceFlavor", "resourceflavors", "Cluster", ""),
		anyCRD("jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets", "Namespaced", ""),
		anyCRD("workload.codeflare.dev", "v1beta2", "AppWrapper", "appwrappers", "Namespaced", ""),
		anyCRD("trainer.kubeflow.org", "v1alpha1", "TrainJob", "trainjobs", "Namespaced", ""),
		anyCRD("trainer.kubeflow.org", "v1alpha1", "ClusterTrainingRuntime", "clustertrainingruntimes", "Cluster", ""),
		anyCRD("kubeflow.org", "v1", "PyTorchJob", "pytorchjobs", "Namespaced",
			"subresources: {scale: {specReplicasPath: .spec.pytorchReplicaSpecs.Worker.replicas, statusReplicasPath: .status.active}}"),
	} {
		c.mustCreate(crd)
	}
	webhook := newWebhook(t, "--kubeconfig", kubeconfigFile, "--policy-dir", dir)
	webhook.start()
	webhook.register(c, strings.Trim(asJSON(rules), "[]"))
	eventually(t, "the webhook is called", func() error {
		_, err := c.create(slicedJob("default", 8))
		return refusedBy(err, "tas-slice-exceeds-count")
	})
	// create waits until the kind is served.
	create := func(manifest string) (object *unstructured.Unstructured) {
		eventually(t, "creating "+manifest, func() (err error) { object, err = c.create(manifest); return err })
		return object
	}
	const queued = `metadata: {generateName: x-, namespace: default, labels: {kueue.x-k8s.io/queue-name: q}}`

	t.Run("subresources", func(t *testing.T) {
		deployment := create(`{apiVersion: apps/v1, kind: Deployment, ` + queued + `, spec: {replicas: 2, selector: {matchLabels: {app: d}},
			template: {metadata: {labels: {app: d}}, spec: {containers: [{name: c, image: c}]}}}}`)
		pytorch := create(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, ` + queued + `, spec: {pytorchReplicaSpecs: {Worker: {replicas: 2, template: {}}}}}`)
		for _, parent := range []*unstructured.Unstructured{deployment, pytorch} {
			must(t, refusedBy(c.patch(parent, `{"spec": {"replicas": 5}}`, "scale"), "cap"))
			must(t, c.patch(parent, `{"spec": {"replicas": 4}}`, "scale"))
			must(t, c.patch(parent, `{"spec": {"replicas": 0}}`, "scale"))
		}
		pod := create(`{apiVersion: v1, kind: Pod, ` + queued + `, spec: {containers: [{name: c, image: c, resources: {limits: {cpu: "2", memory: 1Gi}}}]}}`)
		const resize = `{"spec": {"containers": [{"name": "c", "resources": {"limits": {"cpu": "%d", "memory": "1Gi"}, "requests": {"cpu": "%[1]d", "memory": "1Gi"}}}]}}`
		must(t, refusedBy(c.patch(pod, fmt.Sprintf(resize, 8), "resize"), "cap"))
		must(t, c.patch(pod, fmt.Sprintf(resize, 3), "resize"))
		must(t, refusedBy(c.patch(pod, `{"spec": {"ephemeralContainers": [{"name": "debug", "image": "d"}]}}`, "ephemeralcontainers"), "cap"))
	})

	t.Run("a TrainJob and its runtime", func(t *testing.T) {
		const jobs = `template: {spec: {replicatedJobs: [{name: node, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},
			spec: {template: {metadata: {annotations: {kueue.x-k8s.io/podset-%s}}}}}}]}}`
		trainJob := func(sliceSize int) string {
			return `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, ` + queued + `, spec: {runtimeRef: {name: racked}, trainer: {numNodes: 4},
				runtimePatches: [{trainingRuntimeSpec: {` + fmt.Sprintf(jobs, fmt.Sprintf(`slice-size: "%d"`, sliceSize)) + `}}]}}`
		}
		admittedEarlier := create(trainJob(8))
		create(`{apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime, metadata: {name: racked},
			spec: {` + fmt.Sprintf(jobs, "slice-required-topology: rack") + `}}`)
		_, err := c.create(trainJob(2))
		must(t, err)
		_, err = c.create(trainJob(8))
		must(t, refusedBy(err, "tas-slice-exceeds-count"))
		must(t, c.patch(admittedEarlier, `{"metadata": {"labels": {"still": "editable"}}}`))
	})

	t.Run("an AppWrapper", func(t *testing.T) {
		eventually(t, "the wrapped Pod is judged", func() error {
			_, err := c.create(`{apiVersion: workload.codeflare.dev/v1beta2, kind: AppWrapper, ` + queued + `, spec: {components: [{template:
				{apiVersion: v1, kind: Pod, metadata: {annotations: {kueue.x-k8s.io/podset-slice-size: "1"}}}}]}}`)
			return refusedBy(err, "tas-slice-pair")
		})
	})

	t.Run("a flavor", func(t *testing.T) {
		const flavor = `{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {generateName: x-}, spec: {topologyName: %s}}`
		create(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: dc}, spec: {levels: [{nodeLabel: rack}]}}`)
		if create(fmt.Sprintf(flavor, "dc")); c.warnings != "" {
			t.Errorf("a Topology that was created a moment earlier got %q", c.warnings)
		}
		create(fmt.Sprintf(flavor, "dcc"))
		must(t, c.warned("tas-unknown-topology"))
	})

	t.Run("a dropped field", func(t *testing.T) {
		stored := create(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, ` + queued + `,
			spec: {devices: {requests: [{name: a, exactly: {deviceClassName: c, capacity: {requests: {cpu: "1"}}}}]}}}`)
		if strings.Contains(fmt.Sprint(stored.Object["spec"]), "capacity") {
			t.Fatalf("the server kept the capacity: %v", stored.Object)
		}
		must(t, c.warned("dra-field-dropped"))
	})

	t.Run("repeated warnings", func(t *testing.T) {
		const job = `{template: {spec: {template: {metadata: {annotations: {kueue.x-k8s.io/podset-require-topology: rack}}}}}}, `
		create(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, ` + queued + `, spec: {replicatedJobs: [` + strings.Repeat(job, 30) + `]}}`)
		must(t, c.warned("tas-unknown-annotation"))
		if kept := fmt.Sprintf("%.256s", c.warnings); !strings.Contains(kept, "kueue.x-k8s.io/podset-required-topology (in 30 places") {
			t.Errorf("the first 256 characters lack the fix or the count: %q", c.warnings)
		}
	})
}
