package ruleinput

import "github.com/topokeeper/topokeeper/policies/input"

// RunningPath is the route at which an agent serves its [Running].
const RunningPath = "/v1/inputs"

// Running is what audit rules see of a node's running containers. It has the node and each pod once, as they can be large.
type Running struct {
	Node *input.Node  `json:"node"`
	Pods []RunningPod `json:"pods"`
}

// RunningPod is a pod with its running containers.
type RunningPod struct {
	Pod        *input.Pod         `json:"pod"`
	Containers []*input.Container `json:"containers"`
}

// Add appends one container's input. Those of a pod must come together.
func (r *Running) Add(in *input.Input) {
	r.Node = in.Node
	if len(r.Pods) == 0 || r.Pods[len(r.Pods)-1].Pod.UID != in.Pod.UID {
		r.Pods = append(r.Pods, RunningPod{Pod: in.Pod})
	}
	last := &r.Pods[len(r.Pods)-1]
	last.Containers = append(last.Containers, in.Container)
}

// Inputs returns the whole input of each container.
func (r *Running) Inputs() []*input.Input {
	var all []*input.Input
	for _, pod := range r.Pods {
		for _, container := range pod.Containers {
			all = append(all, &input.Input{At: input.AtAudit, Node: r.Node, Pod: pod.Pod, Container: container})
		}
	}
	return all
}
