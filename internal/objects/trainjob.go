package objects

import (
	"cmp"
	"maps"
	"slices"
)

const trainerGroup = "trainer.kubeflow.org"

// Reference names a training runtime. Namespace is empty for a ClusterTrainingRuntime.
type Reference struct{ Group, Resource, Namespace, Name string }

// RuntimeRef returns the runtime that an object refers to, if it is a TrainJob.
func RuntimeRef(object map[string]any) (Reference, bool) {
	root := place{value: object}
	ref := root.at("spec", "runtimeRef")
	if groupKind(object) != trainerGroup+"/TrainJob" || cmp.Or(ref.at("apiGroup").text(), trainerGroup) != trainerGroup {
		return Reference{}, false
	}
	return runtimeNamed(cmp.Or(ref.at("kind").text(), "ClusterTrainingRuntime"), root.at("metadata", "namespace").text(), ref.at("name").text())
}

func runtimeNamed(kind, namespace, name string) (Reference, bool) {
	switch kind {
	case "ClusterTrainingRuntime":
		return Reference{trainerGroup, "clustertrainingruntimes", "", name}, name != ""
	case "TrainingRuntime":
		return Reference{trainerGroup, "trainingruntimes", namespace, name}, name != ""
	}
	return Reference{}, false
}

// RuntimeSpec returns the spec of a training runtime, without the fields of containers that may hold secrets.
func RuntimeSpec(runtime map[string]any) map[string]any {
	var without func(value any) any
	without = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			fields := make(map[string]any, len(value))
			for key, field := range value {
				if _, isList := field.([]any); !isList || key != "env" && key != "command" && key != "args" {
					fields[key] = without(field)
				}
			}
			return fields
		case []any:
			items := make([]any, len(value))
			for i, item := range value {
				items[i] = without(item)
			}
			return items
		}
		return value
	}
	return place{value: without(runtime["spec"])}.fields()
}

// Runtimes holds the specs of training runtimes.
type Runtimes map[Reference]map[string]any

// NewRuntimes picks the training runtimes from among objects.
func NewRuntimes(all []map[string]any) Runtimes {
	runtimes := Runtimes{}
	for _, object := range all {
		kind, metadata := KindOf(object), place{value: object}.at("metadata")
		if ref, ok := runtimeNamed(kind.Name, metadata.at("namespace").text(), metadata.at("name").text()); ok {
			runtimes[ref] = RuntimeSpec(object)
		}
	}
	return runtimes
}

// Of returns the spec of a TrainJob's runtime, or nil if it is not among them.
func (r Runtimes) Of(object map[string]any) map[string]any {
	ref, _ := RuntimeRef(object)
	return r[ref]
}

// addRuntime gives no counts, which come from a TrainJob and its runtime together.
func (l *templateList) addRuntime(runtime place) {
	for _, job := range replicatedJobs(runtime.at("spec")) {
		if template := podTemplateOf(job); template.value != nil {
			l.addHalf(newTemplate(template, unknownCount))
		}
	}
}

func (l *templateList) addHalf(template Template) {
	template.Partial, template.half = true, true
	l.templates = append(l.templates, template)
}

func replicatedJobs(runtimeSpec place) []place {
	return runtimeSpec.at("template", "spec", "replicatedJobs").items()
}

func podTemplateOf(job place) place { return job.at("template", "spec", "template") }

// patch is a TrainJob's change to the pod templates of some of its runtime's jobs.
type patch struct {
	jobs     []string
	template place
}

// These bound the work of merging. A TrainJob past either is judged as if its runtime were not known.
const (
	maxPatches     = 64
	maxMergedBytes = 1 << 20
)

// cheapToMerge counts each patch, and spec.trainer's resources, once for each job that they could be copied into.
func cheapToMerge(patches []patch, trainer place, jobs []place) bool {
	if len(patches) > maxPatches {
		return false
	}
	jobsNamed := map[string]int{}
	for _, job := range jobs {
		jobsNamed[job.at("name").text()]++
	}
	merged := len(jobs) * len(jsonText(trainerPatch(trainer)))
	for _, p := range patches {
		size := len(jsonText(p.template.value))
		for _, name := range p.jobs {
			merged += size * jobsNamed[name]
		}
	}
	return merged <= maxMergedBytes
}

// trainerName is the name of the container that a TrainJob's spec.trainer configures, and usually of its job.
const trainerName = "node"

// patchesOf reads runtimePatches, and the podTemplateOverrides that they replace, in the order that they apply.
func patchesOf(spec place) (patches []patch) {
	for _, override := range spec.at("podTemplateOverrides").items() {
		p := patch{template: override}
		for _, job := range override.at("targetJobs").items() {
			p.jobs = append(p.jobs, job.at("name").text())
		}
		patches = append(patches, p)
	}
	for _, runtimePatch := range spec.at("runtimePatches").items() {
		for _, job := range replicatedJobs(runtimePatch.at("trainingRuntimeSpec")) {
			if template := podTemplateOf(job); template.value != nil {
				patches = append(patches, patch{[]string{job.at("name").text()}, template})
			}
		}
	}
	return patches
}

// addTrainJob gives the runtime's templates as the TrainJob changes them. Without the runtime it gives the changes alone.
func (l *templateList) addTrainJob(trainJob place) {
	spec := trainJob.at("spec")
	patches, trainer, runtime := patchesOf(spec), spec.at("trainer"), place{value: l.runtime}
	jobs := replicatedJobs(runtime)
	if l.runtime == nil || !cheapToMerge(patches, trainer, jobs) {
		for _, p := range patches {
			l.addHalf(newTemplate(p.template, unknownCount))
		}
		if trainer.value != nil {
			l.addHalf(Template{Path: trainer.path, Spec: trainerPatch(trainer), Count: unknownCount})
		}
		return
	}

	for _, job := range jobs {
		name, base := job.at("name").text(), podTemplateOf(job)
		// What the runtime gives has no field in the TrainJob, so it is reported at the reference.
		template := Template{Path: spec.at("runtimeRef").path, Spec: base.at("spec").fields()}
		template.metadata = []place{{template.Path + ": in the runtime's job " + name + ", metadata", base.at("metadata").value}}
		for _, p := range patches {
			if slices.Contains(p.jobs, name) {
				template.Path, template.Spec = p.template.path, mergeFields(template.Spec, p.template.at("spec").fields())
				template.metadata = append(template.metadata, p.template.at("metadata"))
			}
		}
		var trains bool
		if template.Count, trains = countOfJob(job, runtime.at("mlPolicy"), trainer); trains && hasContainer(template.Spec, trainerName) {
			template.Spec = mergeFields(template.Spec, trainerPatch(trainer))
		}
		l.templates = append(l.templates, template)
	}
}

// countOfJob counts the pods of a runtime's job as Kubeflow Trainer does, and says whether spec.trainer configures them.
func countOfJob(job, mlPolicy, trainer place) (count int64, trains bool) {
	count, replicas := job.at("template", "spec", "parallelism").count(1), job.at("replicas").count(1)
	trains = job.at("template", "metadata", "labels").fields()[trainerGroup+"/trainjob-ancestor-step"] == "trainer"
	if trains {
		replicas = 1
		if mlPolicy.value != nil {
			count = mlPolicy.at("numNodes").count(1)
		}
	}
	switch mpi, nodes := mlPolicy.at("mpi"), trainer.at("numNodes"); {
	case mpi.value == nil && trains:
		count = nodes.count(count)
	case mpi.value != nil && job.at("name").text() == trainerName:
		// Under MPI the labelled job is the launcher, which may count as one of the nodes.
		launcherIsNode := mpi.at("runLauncherAsNode").value == true
		if count = nodes.count(count); launcherIsNode && nodes.value != nil && count > 1 {
			count--
		}
		trains = trains || launcherIsNode
	}
	return timesCount(count, replicas), trains
}

// trainerPatch spells a TrainJob's spec.trainer as a change to a pod spec.
func trainerPatch(trainer place) map[string]any {
	container := map[string]any{"name": trainerName, "image": trainer.at("image").value, "resources": trainer.at("resourcesPerNode").value}
	return map[string]any{"containers": []any{container}}
}

func hasContainer(spec map[string]any, name string) bool {
	return slices.ContainsFunc(place{value: spec}.at("containers").items(), func(c place) bool { return c.at("name").text() == name })
}

// merge applies a patch and changes neither argument. Objects merge by key, and lists of named items by name.
func merge(base, patch any) any {
	switch patch := patch.(type) {
	case nil:
		return base
	case map[string]any:
		return mergeFields(place{value: base}.fields(), patch)
	case []any:
		items, _ := base.([]any)
		items, positions := slices.Clone(items), map[string]int{}
		for i, item := range items {
			positions[place{value: item}.at("name").text()] = i
		}
		for _, item := range patch {
			name := place{value: item}.at("name").text()
			if name == "" {
				return patch
			}
			if i, ok := positions[name]; ok {
				items[i] = merge(items[i], item)
			} else {
				items = append(items, item)
			}
		}
		return items
	}
	return patch
}

func mergeFields(base, patch map[string]any) map[string]any {
	fields := make(map[string]any, len(base))
	maps.Copy(fields, base)
	for key, value := range patch {
		if value != nil {
			fields[key] = merge(fields[key], value)
		}
	}
	return fields
}
