package objects

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/policies/input"
)

func objectOf(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

type pairs = map[string]string

func TestPodSetOfAPod(t *testing.T) {
	got := podSets(objectOf(t, `{apiVersion: v1, kind: Pod, spec: {
		initContainers: [{name: setup, image: a}, {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 0.5}}}],
		containers: [{name: main, resources: {limits: {cpu: 2000m, memory: 1024Mi, x: "1e-999999999"}, requests: {cpu: 1}}}],
		ephemeralContainers: [{name: debug}],
		resources: {limits: {cpu: 4}},
		resourceClaims: [{name: a, resourceClaimName: shared}, {name: b, resourceClaimTemplateName: own}]}}`), nil)
	none := &input.Resources{Requests: pairs{}, Limits: pairs{}}
	want := []input.PodSet{{
		Count: new(int64(1)), Labels: pairs{}, Annotations: pairs{},
		Containers: []input.ContainerSpec{
			{Name: "setup", Image: "a", Type: input.InitContainer, Resources: none},
			{Name: "proxy", Type: input.SidecarContainer, Resources: &input.Resources{Requests: pairs{"cpu": "500m"}, Limits: pairs{}}},
			{Name: "main", Type: input.AppContainer, Resources: &input.Resources{
				Requests: pairs{"cpu": "1", "memory": "1Gi", "x": "1e-999999999"}, Limits: pairs{"cpu": "2", "memory": "1Gi", "x": "1e-999999999"},
			}},
			{Name: "debug", Type: input.EphemeralContainer, Resources: none},
		},
		Resources: &input.Resources{Requests: pairs{}, Limits: pairs{"cpu": "4"}},
		Claims:    []string{"shared"}, ClaimTemplates: []string{"own"},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// describe gives a pod set's path, count, marks, annotations and containers with their CPU limits.
func describe(set input.PodSet) string {
	words := []string{set.Path}
	if set.Count != nil {
		words = append(words, fmt.Sprint("x", *set.Count))
	}
	if set.Partial {
		words = append(words, "partial")
	}
	if set.ByShape {
		words = append(words, "by-shape")
	}
	if len(set.Annotations) > 0 {
		words = append(words, fmt.Sprint(set.Annotations))
	}
	for _, c := range set.Containers {
		cpus := "?"
		if c.Resources != nil {
			cpus = c.Resources.Limits["cpu"]
		}
		words = append(words, c.Name+"="+cpus)
	}
	return strings.Join(words, " ")
}

func TestPodSets(t *testing.T) {
	const (
		trainJob = `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, spec: {runtimeRef: {name: r},
			trainer: {numNodes: 8, resourcesPerNode: {limits: {cpu: 64}}},
			podTemplateOverrides: [{targetJobs: [{name: node}], metadata: {annotations: {b: override, c: override}}}],
			runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {
				metadata: {annotations: {c: patch}}, spec: {containers: [{name: logs, env: []}]}}}}}]}}}}]}}`
		patchPath = "spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template"
		label     = `metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}`
		nodePods  = `spec: {template: {metadata: {annotations: {a: runtime, b: runtime}},
			spec: {containers: [{name: node, resources: {limits: {cpu: 1}}}, {name: logs, resources: {limits: {cpu: 2}}}]}}}`
		volcano = `{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, spec: {tasks: [{template: {metadata: {annotations: {a: b}}, spec: {containers: [{name: c}]}}}]},
			status: {template: {spec: {containers: [{name: old}]}}}}`
	)
	for name, tc := range map[string]struct {
		object, runtime string
		want            []string
	}{
		"a TrainJob is merged with its runtime": {
			trainJob, `{spec: {mlPolicy: {numNodes: 1}, template: {spec: {replicatedJobs: [
				{name: data, replicas: 2, template: {spec: {template: {spec: {containers: [{name: node}]}}}}},
				{name: node, replicas: 3, template: {` + label + `, ` + nodePods + `}}]}}}}`,
			[]string{"spec.runtimeRef x2 node=", patchPath + " x8 map[a:runtime b:override c:patch] node=64 logs=2"},
		},
		"an MPI launcher counts as a node": {
			trainJob, `{spec: {mlPolicy: {mpi: {runLauncherAsNode: true}}, template: {spec: {replicatedJobs: [
				{name: launcher, template: {` + label + `, spec: {template: {spec: {containers: [{name: node}]}}}}},
				{name: node, template: {` + nodePods + `}}]}}}}`,
			[]string{"spec.runtimeRef x1 node=64", patchPath + " x7 map[a:runtime b:override c:patch] node=64 logs=2"},
		},
		"without its runtime a TrainJob is halves": {object: trainJob, want: []string{
			"spec.podTemplateOverrides[0] partial map[b:override c:override]", patchPath + " partial map[c:patch] logs=?", "spec.trainer partial node=64",
		}},
		"Spark": {
			object: `{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, spec: {driver: {cores: 1},
				executor: {instances: 4, annotations: {a: own}, template: {metadata: {annotations: {a: template, b: template}}}, sidecars: [{name: s, resources: {limits: {cpu: 1}}}]}}}`,
			want: []string{"spec.driver.template x1 spark-kubernetes-driver=?", "spec.executor.template x4 map[a:own b:template] spark-kubernetes-executor=? s=1"},
		},
		"an unknown kind": {object: volcano, want: []string{"spec.tasks[0].template by-shape map[a:b] c="}},
		"a pod spec with no template around it": {
			object: `{apiVersion: a.io/v1, kind: Model, spec: {predictor: {containers: [{name: c}]}, exempt: {containers: [name]}}}`,
			want:   []string{"spec.predictor by-shape c="},
		},
		"an AppWrapper": {
			object: `{apiVersion: workload.codeflare.dev/v1beta2, kind: AppWrapper, spec: {components: [
				{template: {apiVersion: v1, kind: Pod}}, {template: {apiVersion: v1, kind: Service}},
				{template: ` + volcano + `}, {podSets: [{path: "template.spec.tasks[0].template", replicas: 5}], template: ` + volcano + `}]}}`,
			want: []string{
				"spec.components[0].template x1",
				"spec.components[2].template.spec.tasks[0].template by-shape map[a:b] c=",
				"spec.components[3].template.spec.tasks[0].template x5 map[a:b] c=",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			object, runtime := objectOf(t, tc.object), RuntimeSpec(objectOf(t, tc.runtime))
			before := jsonText([]any{object, runtime})
			var got []string
			for _, set := range podSets(object, runtime) {
				got = append(got, describe(set))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if jsonText([]any{object, runtime}) != before {
				t.Error("the object or its runtime was changed")
			}
		})
	}
}

func TestGroupsOfALeaderWorkerSet(t *testing.T) {
	set := objectOf(t, `{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, spec: {replicas: 3, leaderWorkerTemplate: {size: 4, workerTemplate: {}}}}`)
	if got := Templates(set, nil); len(got) != 1 || got[0].Count != 4 || got[0].Groups != 3 {
		t.Errorf("got %+v, want three groups of four", got)
	}
}

func TestRuntimeOfATrainJob(t *testing.T) {
	const object = `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: %s, metadata: {name: r, namespace: %q}, spec: %s}`
	runtimes := NewRuntimes([]map[string]any{
		objectOf(t, fmt.Sprintf(object, "ClusterTrainingRuntime", "", "{is: cluster, c: [{env: [secret], args: [secret], command: [secret]}]}")),
		objectOf(t, fmt.Sprintf(object, "TrainingRuntime", "ml", "{is: ml}")),
	})
	for _, tc := range []struct{ namespace, ref, want string }{
		{"ml", "{name: r}", `{"c":[{}],"is":"cluster"}`},
		{"ml", "{name: r, kind: TrainingRuntime}", `{"is":"ml"}`},
		{"web", "{name: r, kind: TrainingRuntime}", "null"},
		{"ml", "{name: r, apiGroup: example.com}", "null"},
	} {
		if got := jsonText(runtimes.Of(objectOf(t, fmt.Sprintf(object, "TrainJob", tc.namespace, "{runtimeRef: "+tc.ref+"}")))); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestSpreadingError(t *testing.T) {
	const rack = `{"topologyKey": "rack", "maxShareAllowingPlacement": "0.45"}`
	for text, want := range map[string]string{
		`{"rules": [` + rack + `]}`: "",
		`{"Rules": [` + rack + `, {"topologyKey": "block", "maxShareAllowingPlacement": 0.5, "enforcementMode": "Preferred"}]}`: "",
		`{"rules": [` + rack + `], "workloadLabelSelectors": [{"key": "app", "operator": "In", "values": ["a"]}]}`:              "",
		`[]`: "does not decode",
		`{}`: "has 0 rules",
		`{"rules": [` + rack + `, ` + rack + `]}`:                                                         "same topologyKey",
		`{"rules": [{"topologyKey": "a b"}]}`:                                                             "not a label key",
		`{"rules": [{"topologyKey": "rack"}]}`:                                                            "maxShareAllowingPlacement",
		`{"rules": [{"topologyKey": "rack", "maxShareAllowingPlacement": 1}]}`:                            "maxShareAllowingPlacement",
		`{"rules": [{"topologyKey": "a", "maxShareAllowingPlacement": "1m", "enforcementMode": "Hard"}]}`: "enforcementMode",
		`{"rules": [` + rack + `], "workloadLabelSelectors": [{"key": "app", "operator": "Exists"}]}`:     "operator In",
		`{"rules": [` + rack + `], "workloadLabelSelectors": [{"key": "app", "operator": "In"}]}`:         "one or more label values",
	} {
		if got := spreadingError(text); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestAPatchIsNotCopiedIntoAnyNumberOfJobs(t *testing.T) {
	trainJob := objectOf(t, `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, spec: {podTemplateOverrides: [
		{targetJobs: [{name: a}], metadata: {annotations: {large: `+strings.Repeat("x", 100_000)+`}}}]}}`)
	for jobs, want := range map[int]int{8: 8, 4000: 1} {
		runtime := RuntimeSpec(objectOf(t, `{spec: {template: {spec: {replicatedJobs: [`+strings.Repeat("{name: a},", jobs)+`]}}}}`))
		if got := Templates(trainJob, runtime); len(got) != want || got[0].Partial != (want == 1) {
			t.Errorf("%d jobs gave %d templates, want %d", jobs, len(got), want)
		}
	}
}
