// Package objects reads Kubernetes API objects, given as decoded JSON, into the policy input:
// pod templates, Kueue's Topologies, and the devices of DRA.
package objects

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/policies/input"
)

// place is a value in an object, with its field path. A step into what is not there yields a nil value.
type place struct {
	path  string
	value any
}

func (p place) at(names ...string) place {
	for _, name := range names {
		fields, _ := p.value.(map[string]any)
		p = place{strings.TrimPrefix(p.path+"."+name, "."), fields[name]}
	}
	return p
}

func (p place) items() []place {
	values, _ := p.value.([]any)
	items := make([]place, len(values))
	for i, value := range values {
		items[i] = place{fmt.Sprintf("%s[%d]", p.path, i), value}
	}
	return items
}

func (p place) keys() []string {
	fields, _ := p.value.(map[string]any)
	return slices.Sorted(maps.Keys(fields))
}

func (p place) text() string {
	text, _ := p.value.(string)
	return text
}

// unknownCount stands for a count that is not given, or not a number.
const unknownCount = -1

// count returns the int32 at p, or otherwise if there is nothing.
func (p place) count(otherwise int64) int64 {
	if p.value == nil {
		return otherwise
	}
	var n int32
	if json.Unmarshal([]byte(jsonText(p.value)), &n) != nil || n < 0 {
		return unknownCount
	}
	return int64(n)
}

func jsonText(value any) string {
	data, _ := json.Marshal(value) // It was decoded from JSON or YAML.
	return string(data)
}

func timesCount(a, b int64) int64 {
	if a == unknownCount || b == unknownCount {
		return unknownCount
	}
	return a * b
}

// groupKind returns an object's API group and kind as "group/Kind".
func groupKind(object map[string]any) string {
	root := place{value: object}
	group, _, versioned := strings.Cut(root.at("apiVersion").text(), "/")
	if !versioned {
		group = ""
	}
	return group + "/" + root.at("kind").text()
}

// PodSets finds the pod templates of the workload kinds, and counts their pods as Kueue does.
func PodSets(object map[string]any) []input.PodSet {
	root := place{value: object}
	spec := root.at("spec")
	var sets podSetList
	switch groupKind(object) {
	case "/Pod":
		sets.add(root, 1)
	case "/PodTemplate":
		sets.add(root.at("template"), unknownCount)
	case "/ReplicationController", "apps/Deployment", "apps/ReplicaSet", "apps/StatefulSet":
		sets.add(spec.at("template"), spec.at("replicas").count(1))
	case "apps/DaemonSet":
		sets.add(spec.at("template"), unknownCount)
	case "batch/Job":
		sets.addJob(spec, 1)
	case "batch/CronJob":
		sets.addJob(spec.at("jobTemplate", "spec"), 1)
	case "jobset.x-k8s.io/JobSet":
		for _, job := range spec.at("replicatedJobs").items() {
			sets.addJob(job.at("template", "spec"), job.at("replicas").count(1))
		}
	case "leaderworkerset.x-k8s.io/LeaderWorkerSet":
		sets.addLeaderWorkers(spec.at("leaderWorkerTemplate"))
	case "ray.io/RayCluster":
		sets.addRay(spec)
	case "ray.io/RayJob":
		sets.addRay(spec.at("rayClusterSpec"))
		sets.add(spec.at("submitterPodTemplate"), 1)
	case "ray.io/RayService":
		sets.addRay(spec.at("rayClusterConfig"))
	case "kubeflow.org/PyTorchJob", "kubeflow.org/TFJob", "kubeflow.org/XGBoostJob",
		"kubeflow.org/PaddleJob", "kubeflow.org/JAXJob", "kubeflow.org/MPIJob":
		sets.addKubeflow(spec)
	case "trainer.kubeflow.org/TrainJob":
		for _, override := range spec.at("podTemplateOverrides").items() {
			sets.add(override, unknownCount)
		}
		for _, patch := range spec.at("runtimePatches").items() {
			sets.addTrainingRuntime(patch.at("trainingRuntimeSpec"))
		}
	case "trainer.kubeflow.org/TrainingRuntime", "trainer.kubeflow.org/ClusterTrainingRuntime":
		sets.addTrainingRuntime(spec)
	case "kueue.x-k8s.io/Workload":
		for _, set := range spec.at("podSets").items() {
			sets.addWorkload(set)
		}
	}
	return sets
}

type podSetList []input.PodSet

func (l *podSetList) add(template place, count int64) {
	if template.value == nil {
		return
	}
	set := input.PodSet{Path: template.path}
	set.Labels, _ = stringMap(template.at("metadata", "labels"))
	set.Annotations, set.Unquoted = stringMap(template.at("metadata", "annotations"))
	if count != unknownCount {
		set.Count = &count
	}
	*l = append(*l, set)
}

// stringMap reads labels or annotations, and also returns the keys whose values are not strings.
func stringMap(p place) (values map[string]string, others []string) {
	fields, _ := p.value.(map[string]any)
	values = make(map[string]string, len(fields))
	for key, value := range fields {
		text, ok := value.(string)
		if !ok && value != nil { // The API server reads null as "".
			text, others = jsonText(value), append(others, key)
		}
		values[key] = text
	}
	slices.Sort(others)
	return values, others
}

func (l *podSetList) addJob(spec place, replicas int64) {
	parallelism := spec.at("parallelism").count(1)
	l.add(spec.at("template"), timesCount(replicas, min(parallelism, spec.at("completions").count(parallelism))))
}

func (l *podSetList) addLeaderWorkers(group place) {
	workers := group.at("size").count(1)
	if leader := group.at("leaderTemplate"); leader.value != nil {
		l.add(leader, 1)
		workers = max(workers-1, unknownCount)
	}
	l.add(group.at("workerTemplate"), workers)
}

func (l *podSetList) addRay(cluster place) {
	l.add(cluster.at("headGroupSpec", "template"), 1)
	for _, group := range cluster.at("workerGroupSpecs").items() {
		l.add(group.at("template"), timesCount(group.at("replicas").count(1), max(group.at("numOfHosts").count(1), 1)))
	}
}

func (l *podSetList) addKubeflow(spec place) {
	for _, name := range spec.keys() {
		if !strings.HasSuffix(name, "ReplicaSpecs") {
			continue
		}
		for _, role := range spec.at(name).keys() {
			l.add(spec.at(name, role, "template"), spec.at(name, role, "replicas").count(1))
		}
	}
}

// addTrainingRuntime gives no counts, which come from a TrainJob and its runtime together.
func (l *podSetList) addTrainingRuntime(spec place) {
	for _, job := range spec.at("template", "spec", "replicatedJobs").items() {
		l.add(job.at("template", "spec", "template"), unknownCount)
	}
}

// requestAnnotations maps the fields of a Workload's topologyRequest to the annotations that they come from.
var requestAnnotations = map[string]string{
	"required":                               requiredAnnotation,
	"preferred":                              preferredAnnotation,
	"unconstrained":                          podSetPrefix + "unconstrained-topology",
	"podSetGroupName":                        podSetPrefix + "group-name",
	"podSetSliceRequiredTopology":            sliceLevelAnnotation,
	"podSetSliceSize":                        podSetPrefix + "slice-size",
	"podsetSliceRequiredTopologyConstraints": constraintsAnnotation,
}

// addWorkload lets a topologyRequest replace the template's annotations, as it is what Kueue schedules by.
func (l *podSetList) addWorkload(set place) {
	template, request := set.at("template"), set.at("topologyRequest")
	if template.value == nil {
		template.value = map[string]any{}
	}
	l.add(template, set.at("count").count(1))

	fields, _ := stringMap(request)
	maps.DeleteFunc(fields, func(name, _ string) bool { return requestAnnotations[name] == "" || request.at(name).value == nil })
	if len(fields) == 0 {
		return
	}
	added := &(*l)[len(*l)-1]
	added.RequestPath = request.path
	for name, annotation := range requestAnnotations {
		delete(added.Annotations, annotation)
		if text, ok := fields[name]; ok {
			added.Annotations[annotation] = text
		}
	}
}
