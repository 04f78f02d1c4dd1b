package objects

import (
	"fmt"
	"strings"
)

// Template is one pod template in an object.
type Template struct {
	// Path is the template's field path, such as "spec.template". It is empty for a Pod.
	Path string
	// Spec is the pod spec. It may share values with the object, and must not be changed.
	Spec map[string]any
	// Count is the number of pods as Kueue counts them, or -1 if the object does not say.
	Count int64
	// Groups is how many times the object runs Count pods: a LeaderWorkerSet's replicas, or -1 if that is not a number, and otherwise 1.
	Groups int64
	// Partial says that the pods will have more than Spec shows: the rest is in a training runtime or a TrainJob, or Spark adds it.
	Partial bool
	// ByShape says that the object's kind is not known, and that this only looks like a pod template.
	ByShape bool

	// metadata holds the places with labels and annotations. A later one overrides an earlier one.
	metadata []place
	// half says that the metadata is incomplete too.
	half bool
	// request is a Workload's topologyRequest.
	request place
	// wrapped is the object in an AppWrapper that holds the template.
	wrapped place
}

// Templates finds the pod templates of any object. For a TrainJob, runtime is the result of [RuntimeSpec], or nil if that is not known.
func Templates(object, runtime map[string]any) []Template {
	l := templateList{runtime: runtime, kindOf: KindOf}
	l.addObject(place{value: object})
	for i, template := range l.templates {
		holder := place{value: object}
		if template.wrapped.value != nil {
			holder = template.wrapped
		}
		if l.templates[i].Groups = 1; holder.at("kind").text() == "LeaderWorkerSet" {
			l.templates[i].Groups = holder.at("spec", "replicas").count(1)
		}
	}
	return l.templates
}

type templateList struct {
	templates []Template
	runtime   map[string]any
	// kindOf is [KindOf]. The table of kinds refers to these methods, so they cannot refer to it.
	kindOf func(map[string]any) Kind
}

func (l *templateList) addObject(object place) {
	if kind := l.kindOf(object.fields()); kind.find != nil {
		kind.find(l, object)
	} else {
		l.addByShape(object)
	}
}

func (l *templateList) add(template place, count int64) {
	if template.value != nil {
		l.templates = append(l.templates, newTemplate(template, count))
	}
}

func newTemplate(template place, count int64) Template {
	return Template{Path: template.path, Spec: template.at("spec").fields(), Count: count, metadata: []place{template.at("metadata")}}
}

func (l *templateList) addReplicated(object place) {
	l.add(object.at("spec", "template"), object.at("spec", "replicas").count(1))
}

func (l *templateList) addJob(job place, replicas int64) {
	spec := job.at("spec")
	parallelism := spec.at("parallelism").count(1)
	l.add(spec.at("template"), timesCount(replicas, min(parallelism, spec.at("completions").count(parallelism))))
}

func (l *templateList) addJobSet(set place) {
	for _, job := range set.at("spec", "replicatedJobs").items() {
		l.addJob(job.at("template"), job.at("replicas").count(1))
	}
}

func (l *templateList) addLeaderWorkers(set place) {
	group := set.at("spec", "leaderWorkerTemplate")
	workers := group.at("size").count(1)
	if leader := group.at("leaderTemplate"); leader.value != nil {
		l.add(leader, 1)
		workers = max(workers-1, unknownCount)
	}
	l.add(group.at("workerTemplate"), workers)
}

func (l *templateList) addRay(cluster place) {
	l.add(cluster.at("headGroupSpec", "template"), 1)
	for _, group := range cluster.at("workerGroupSpecs").items() {
		l.add(group.at("template"), timesCount(group.at("replicas").count(1), max(group.at("numOfHosts").count(1), 1)))
	}
}

func (l *templateList) addRayJob(job place) {
	l.addRay(job.at("spec", "rayClusterSpec"))
	l.add(job.at("spec", "submitterPodTemplate"), 1)
}

func (l *templateList) addKubeflow(job place) {
	spec := job.at("spec")
	for _, name := range spec.keys() {
		if !strings.HasSuffix(name, "ReplicaSpecs") || len(name) > maxKeyBytes {
			continue
		}
		for _, role := range spec.at(name).keys() {
			l.add(spec.at(name, role, "template"), spec.at(name, role, "replicas").count(1))
		}
	}
}

func (l *templateList) addWorkload(workload place) {
	for _, set := range workload.at("spec", "podSets").items() {
		template := newTemplate(set.at("template"), set.at("count").count(1))
		template.request = set.at("topologyRequest")
		l.templates = append(l.templates, template)
	}
}

// addSpark reads the driver and the executors, whose own labels and annotations override those of their optional template.
// Spark works out the main container's resources from its own settings, so they stay unknown.
func (l *templateList) addSpark(application place) {
	spec := application.at("spec")
	for _, name := range []string{"driver", "executor"} {
		role := spec.at(name)
		if role.value == nil {
			continue
		}
		template := newTemplate(role.at("template"), 1)
		if name == "executor" {
			template.Count = role.at("instances").count(unknownCount)
		}
		main := map[string]any{"name": "spark-kubernetes-" + name, "image": merge(spec.at("image").value, role.at("image").value)}
		containers := merge([]any{main}, role.at("sidecars").value)
		template.Spec = mergeFields(template.Spec, map[string]any{"containers": containers, "initContainers": role.at("initContainers").value})
		template.Partial, template.metadata = true, append(template.metadata, role)
		l.templates = append(l.templates, template)
	}
}

// Wrapped returns the objects in an AppWrapper, by field path.
func Wrapped(object map[string]any) map[string]map[string]any {
	if KindOf(object).Name != "AppWrapper" {
		return nil
	}
	wrapped := map[string]map[string]any{}
	for _, component := range (place{value: object}).at("spec", "components").items() {
		if template := component.at("template"); template.fields() != nil {
			wrapped[template.path] = template.fields()
		}
	}
	return wrapped
}

func (l *templateList) addAppWrapper(wrapper place) {
	if wrapper.path != "" {
		return // One cannot wrap another.
	}
	for _, component := range wrapper.at("spec", "components").items() {
		// For a kind that it does not know, an AppWrapper declares where the templates are.
		declared := map[string]int64{}
		for _, set := range component.at("podSets").items() {
			declared[component.path+"."+set.at("path").text()] = set.at("replicas").count(1)
		}
		first := len(l.templates)
		l.addObject(component.at("template"))
		for i := first; i < len(l.templates); i++ {
			template := &l.templates[i]
			template.wrapped = component.at("template")
			if count, ok := declared[template.Path]; ok {
				template.Count, template.ByShape = count, false
			}
		}
	}
}

// The bounds of the search by shape keep the paths that it finds short.
const (
	maxShapeDepth = 16
	maxKeyBytes   = 63
)

// addByShape takes for a pod spec whatever has a list of containers.
func (l *templateList) addByShape(object place) {
	var search func(parent place, depth int)
	search = func(parent place, depth int) {
		if depth == maxShapeDepth {
			return
		}
		items, _ := parent.value.([]any)
		for i, item := range items {
			if isCollection(item) {
				search(place{fmt.Sprintf("%s[%d]", parent.path, i), item}, depth+1)
			}
		}
		for _, key := range parent.keys() {
			if !isCollection(parent.fields()[key]) || len(key) > maxKeyBytes || key == "metadata" || key == "status" && depth == 0 {
				continue
			}
			child := parent.at(key)
			containers, _ := child.fields()["containers"].([]any)
			if len(containers) == 0 || (place{value: containers[0]}).fields() == nil {
				search(child, depth+1)
				continue
			}
			template := newTemplate(parent, unknownCount)
			if key != "spec" {
				// The pod spec stands alone, with no template around it.
				template = Template{Path: child.path, Spec: child.fields(), Count: unknownCount}
			}
			template.ByShape = true
			l.templates = append(l.templates, template)
		}
	}
	search(object, 0)
}

func isCollection(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return true
	}
	return false
}
