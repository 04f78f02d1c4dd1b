package doctor

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topokeeper/topokeeper/internal/query"
)

// sourceAdvice has, for each source, what is lost without it and how to mend it.
var sourceAdvice = map[string]struct{ loss, fix string }{
	query.SourcePodResources:  {"nothing is published", "check that the kubelet runs, and that the chart's kubelet.dir is its directory"},
	query.SourceKubeletConfig: {"nothing is published", "set --kubelet-config-uri to the kubelet's configz or its file"},
	query.SourceCheckpoints:   {"what only init containers hold is not counted", "point --kubelet-state-dir at the kubelet's directory"},
	query.SourceAPIServer:     {"pods and the Node are unknown", "check the agent's RBAC and its route to the API server"},
	query.SourceNRI:           {"no container is checked before it starts", "run topokeeper enable-nri on the node and restart containerd, or point --nri-socket at the socket"},
	query.SourceCRI:           {"containers are known only through NRI", "point --cri-socket at the runtime's socket"},
	query.SourceEBPF:          {"CPU time is not counted by zone", "give the agent CAP_BPF and CAP_PERFMON on a kernel with BTF, or set --ebpf=false"},
	query.SourcePolicy:        {"no rule is in force", "mend that file, and try it with topokeeper policy test; until then the last good rules apply"},
	query.SourcePublisher:     {"the scheduler gets nothing from this agent", "check the CRD and the agent's RBAC"},
}

func (r *report) sources(status *query.Status, probed bool) {
	if status.PendingKubeletConfig != "" {
		r.add(Warning, query.SourceKubeletConfig, "an edit is pending: "+status.PendingKubeletConfig, "restart the kubelet, or undo the edit; until then the agent keeps the settings that the kubelet runs with")
	}
	unreachable := status.Fault(query.SourcePodResources) != ""
	for _, s := range status.Sources {
		advice := sourceAdvice[s.Name]
		fix := cmp.Or(advice.fix, "read the agent's log")
		switch {
		case s.Off && probed && (s.Name == query.SourcePolicy || s.Name == query.SourcePublisher):
		case unreachable && !s.OK && (s.Name == query.SourceKubeletConfig || s.Name == query.SourceCheckpoints):
			r.skipped(s.Name, "it is read only once the kubelet answers")
		case s.Off:
			r.skipped(s.Name, strings.TrimSuffix("it is off, so "+advice.loss, ", so "))
		case s.OK && s.Name == query.SourceKubeletConfig && !strings.Contains(s.Detail, " "):
			// The kubelet's own line says where it was read.
		case s.OK && s.Name == query.SourceHardware:
		case s.OK:
			r.ok(s.Name, cmp.Or(s.Detail, "it works"))
		case s.Name == query.SourceHardware:
			r.split(Warning, s.Name, s.Detail, "look for a NUMA node that is offline, and for a firmware update")
		case s.Name == query.SourceCheckpoints && strings.Contains(s.Detail, "; point --device-plugins-dir"):
			r.split(Problem, s.Name, s.Detail, fix)
		case s.Name == query.SourcePolicy || s.Name == query.SourceCheckpoints || s.Name == query.SourceNRI:
			r.add(Problem, s.Name, strings.TrimSuffix(s.Detail, "; see topokeeper enable-nri"), fix)
		default:
			r.split(Problem, s.Name, s.Detail, fix)
		}
	}
}

// runtime judges NRI by the runtime's version alone.
func (r *report) runtime(id string) {
	name, number, _ := strings.Cut(id, "://")
	v, err := version.ParseGeneric(number)
	since := map[string][2]*version.Version{
		"containerd": {version.MajorMinor(1, 7), version.MajorMinor(2, 0)},
		"cri-o":      {version.MajorMinor(1, 26), version.MajorMinor(1, 30)},
	}
	switch steps, known := since[name]; {
	case !known || err != nil:
		r.skipped(query.SourceNRI, fmt.Sprintf("whether the runtime %q has NRI is not known", id))
	case v.LessThan(steps[0]):
		r.add(Problem, query.SourceNRI, name+" "+number+" has no NRI, so no container could be checked before it starts",
			fmt.Sprintf("upgrade to %s %s or later, or install with nri.enabled=false", name, steps[1]))
	case v.LessThan(steps[1]):
		fix := map[string]string{"containerd": "run topokeeper enable-nri on the node, and restart containerd", "cri-o": "set enable_nri = true under [crio.nri], and restart CRI-O"}
		r.add(Warning, query.SourceNRI, name+" "+number+" has NRI off unless it was turned on", fix[name])
	default:
		r.ok(query.SourceNRI, name+" "+number+" has NRI on unless it was turned off")
	}
}
