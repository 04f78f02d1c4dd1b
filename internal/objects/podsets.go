package objects

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/policies/input"
)

// podSets returns an object's pod templates as rules see them.
func podSets(object, runtime map[string]any) (sets []input.PodSet) {
	for _, template := range Templates(object, runtime) {
		set := input.PodSet{
			Path: template.Path, Partial: template.half, ByShape: template.ByShape,
			WrappedKind: template.wrapped.at("kind").text(), WrappedPath: template.wrapped.path,
		}
		if template.Count != unknownCount {
			set.Count = new(template.Count)
		}
		readMetadata(&set, template.metadata)
		readRequest(&set, template.request)
		readSpec(&set, place{value: template.Spec}, template.Partial)
		sets = append(sets, set)
	}
	return sets
}

// The limits on one object's pod sets. Rules get these values twice, in the object and in its pod sets.
const (
	maxTemplatesAndContainers = 5000
	maxPodSetEntries          = 50_000
)

// CheckPodSets refuses an input whose pod sets, or those of its old object, would take too much memory in Rego.
func CheckPodSets(in *input.Input) error {
	parts, entries := len(in.PodSets), 0
	countResources := func(r *input.Resources) {
		if r != nil {
			entries += len(r.Requests) + len(r.Limits)
		}
	}
	for _, set := range in.PodSets {
		parts += len(set.Containers)
		entries += len(set.Labels) + len(set.Annotations)
		countResources(set.Resources)
		for _, c := range set.Containers {
			countResources(c.Resources)
		}
	}
	switch {
	case parts > maxTemplatesAndContainers:
		return fmt.Errorf("the object has more than the limit of %d pod templates and containers; split it", maxTemplatesAndContainers)
	case entries > maxPodSetEntries:
		return fmt.Errorf("the object's pod templates have more than the limit of %d labels, annotations, requests and limits; split it", maxPodSetEntries)
	case in.OldObject != nil:
		return CheckPodSets(Previous(in))
	}
	return nil
}

func readMetadata(set *input.PodSet, layers []place) {
	set.Labels, set.Annotations = map[string]string{}, map[string]string{}
	own := place{path: set.Path}.at("metadata").path
	written, paths := map[string]any{}, map[string]string{}
	for _, metadata := range layers {
		for key, value := range metadata.at("labels").fields() {
			set.Labels[key] = scalarText(value)
		}
		for key, value := range metadata.at("annotations").fields() {
			written[key] = value
			if delete(paths, key); metadata.path != own {
				paths[key] = metadata.path + ".annotations[" + key + "]"
			}
		}
	}
	for key, value := range written {
		set.Annotations[key] = scalarText(value)
		if _, isText := value.(string); !isText && value != nil {
			set.Unquoted = append(set.Unquoted, key)
		}
	}
	slices.Sort(set.Unquoted)
	if len(paths) > 0 {
		set.AnnotationPaths = paths
	}
}

// scalarText gives a string as it is, null as "" like the API server, and anything else as JSON.
func scalarText(value any) string {
	if text, isText := value.(string); isText || value == nil {
		return text
	}
	return jsonText(value)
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

// readRequest lets a Workload's topologyRequest replace the template's annotations, as it is what Kueue schedules by.
func readRequest(set *input.PodSet, request place) {
	requested := map[string]string{}
	for name, value := range request.fields() {
		if annotation, ok := requestAnnotations[name]; ok && value != nil {
			requested[annotation] = scalarText(value)
		}
	}
	if len(requested) == 0 {
		return
	}
	set.RequestPath = request.path
	for _, annotation := range requestAnnotations {
		delete(set.Annotations, annotation)
	}
	maps.Copy(set.Annotations, requested)
}

// readSpec leaves out the resources of a partial spec's container if it gives none, since they are then unknown.
func readSpec(set *input.PodSet, spec place, partial bool) {
	add := func(field string, kind input.ContainerType) {
		for _, written := range spec.at(field).items() {
			c := input.ContainerSpec{Name: written.at("name").text(), Image: written.at("image").text(), Type: kind}
			if kind == input.InitContainer && written.at("restartPolicy").text() == "Always" {
				c.Type = input.SidecarContainer
			}
			if resources := written.at("resources"); resources.value != nil || !partial {
				c.Resources = readResources(resources)
				// The API server makes this default in a pod, and so the node sees it.
				for name, limit := range c.Resources.Limits {
					if _, requested := c.Resources.Requests[name]; !requested {
						c.Resources.Requests[name] = limit
					}
				}
			}
			set.Containers = append(set.Containers, c)
		}
	}
	add("initContainers", input.InitContainer)
	add("containers", input.AppContainer)
	add("ephemeralContainers", input.EphemeralContainer)

	if resources := spec.at("resources"); resources.value != nil {
		set.Resources = readResources(resources)
	}
	for _, claim := range spec.at("resourceClaims").items() {
		if name := claim.at("resourceClaimName").text(); name != "" {
			set.Claims = append(set.Claims, name)
		}
		if name := claim.at("resourceClaimTemplateName").text(); name != "" {
			set.ClaimTemplates = append(set.ClaimTemplates, name)
		}
	}
}

// readResources spells each quantity as the API server would. What is not a quantity stays as it is written.
func readResources(resources place) *input.Resources {
	read := func(list place) map[string]string {
		amounts := make(map[string]string, len(list.fields()))
		for name, value := range list.fields() {
			if value == nil {
				continue
			}
			amounts[name] = scalarText(value)
			if quantity, ok := parseQuantity(amounts[name]); ok {
				amounts[name] = quantity.String()
			}
		}
		return amounts
	}
	return &input.Resources{Requests: read(resources.at("requests")), Limits: read(resources.at("limits"))}
}

// modestQuantity keeps out exponents such as 1e-999999999, which take minutes to round.
var modestQuantity = regexp.MustCompile(`^[-+.0-9]{1,30}([a-zA-Z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

func parseQuantity(text string) (resource.Quantity, bool) {
	if !modestQuantity.MatchString(text) {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}
