package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/picture"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/placement"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
)

func init() { commands = append(commands, explainCommand) }

// explanation is the answer for one pod.
type explanation struct {
	Pod       string     `json:"pod"`
	Rejection *rejection `json:"rejection,omitempty"`
	Nodes     []nodeFit  `json:"nodes"`
}

// rejection is what the kubelet has already said of a pod, and what the agent made of it then.
type rejection struct {
	Node     string    `json:"node"`
	Reason   string    `json:"reason"`
	Time     time.Time `json:"time,omitzero"`
	Recorded *nrt.Fit  `json:"recorded,omitempty"`
}

type nodeFit struct {
	nrt.Fit
	Kubelet string `json:"kubelet,omitempty"`
	// Admitted says that the pod is there already, so that this is no prediction.
	Admitted bool `json:"admitted,omitempty"`
}

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain (POD | -f MANIFEST)",
		Short: "Say whether a pod fits a node's zones, and if not, why and what would",
		Long: `Say whether a pod fits a node's zones, and if not, why and what would.

It predicts the kubelet's verdict from each node's state now. A pod that is bound
to a node is tried on that node unless others are chosen. For a pod that was
rejected, it also shows the explanation that was recorded at the time.

Exit status: 0 if each pod fits on some node, 1 if one fits on none, 2 if there is no telling.`,
		Example: "  topokeeper explain -n ml train-0\n  topokeeper explain -f job.yaml -l pool=gpu",
		Args:    cobra.MaximumNArgs(1),
	}
	source, out := nodeSourceFlags(cmd), outputFlag(cmd)
	namespace := source.namespaceFlag("the pod's namespace (default: the context's)")
	files := cmd.Flags().StringArrayP("filename", "f", nil, "manifest with pods or pod templates, or - for standard input")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	podNamespace := func() string {
		if current, _, err := source.kubeconfig.loader().Namespace(); *namespace == "" && err == nil {
			return current
		}
		return cmp.Or(*namespace, metav1.NamespaceDefault)
	}
	completePods := source.completeNames(func(ctx context.Context, core *kube.Client) ([]string, error) {
		return listNames(ctx, core.RESTClient().Get().Namespace(podNamespace()).Resource("pods"))
	})
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args)+len(*files) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completePods(cmd, args, prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx := cmd.Context()
		var pods []*corev1.Pod
		switch {
		case (len(args) > 0) == (len(*files) > 0):
			return errors.New("name one pod in the cluster, or give a manifest with -f")
		case len(args) > 0:
			pods, err = source.fetchPod(ctx, podNamespace(), args[0])
		default:
			pods, err = manifestPods(*files, cmd.InOrStdin(), podNamespace())
		}
		if err != nil {
			return err
		}
		if node := pods[0].Spec.NodeName; len(args) > 0 && node != "" && len(source.selection.Nodes) == 0 && source.selection.NodeSelector == "" {
			source.selection.Nodes = []string{node}
		}
		answers, err := source.statuses(ctx)
		if err != nil {
			return err
		}
		if statuses, failures := answered(answers); len(statuses) == 0 {
			return failures
		}
		explanations := source.explain(ctx, pods, answers)
		if err := out.print(cmd.OutOrStdout(), explanations, func() error { return printExplanations(cmd.OutOrStdout(), explanations) }); err != nil {
			return err
		}
		return explainStatus(explanations)
	}
	return cmd
}

// fetchPod takes NAME, NAMESPACE/NAME as the other commands print it, or kubectl's pod/NAME.
func (s *nodeSource) fetchPod(ctx context.Context, namespace, name string) ([]*corev1.Pod, error) {
	if prefix, rest, ok := strings.Cut(name, "/"); ok {
		if name = rest; prefix != "pod" && prefix != "pods" {
			namespace = prefix
		}
	}
	core, err := s.core()
	if err != nil {
		return nil, fmt.Errorf("%w, or give a manifest with -f", err)
	}
	pod, err := core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("in namespace %s: %w; for a rejected pod that is gone, see topokeeper decisions --at rejected", namespace, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check that you may get the pod, or give its manifest with -f", err)
	}
	return []*corev1.Pod{pod}, nil
}

func (s *nodeSource) explain(ctx context.Context, pods []*corev1.Pod, answers []statusAnswer) []explanation {
	explanations := make([]explanation, len(pods))
	for i, pod := range pods {
		explanations[i] = explanation{Pod: pod.Namespace + "/" + pod.Name, Rejection: s.rejectionOf(ctx, pod), Nodes: make([]nodeFit, len(answers))}
	}
	var core *kube.Client
	if !s.onNode() {
		core, _ = s.core() // The agents were found with the same configuration.
	}
	forEachNode(len(answers), func(n int) {
		answer := &answers[n]
		if answer.Err != nil {
			for i := range pods {
				explanations[i].Nodes[n].Fit = nrt.Fit{Node: answer.Node, Verdict: nrt.CannotTell, Why: answer.Err.Error()}
			}
			return
		}
		headroom, unchecked := nodeHeadroom(ctx, core, answer.Node, pods[0])
		for i, pod := range pods {
			fit := fitOnNode(&answer.Value, pod, headroom)
			if unchecked != nil && fit.Verdict == nrt.Fits && !fit.Admitted {
				fit.Notes = append(fit.Notes, "the node's total requests were not checked: "+unchecked.Error())
			}
			explanations[i].Nodes[n] = fit
		}
	})
	return explanations
}

// nodeHeadroom returns what the node's pods, other than the one in question, have left unrequested.
func nodeHeadroom(ctx context.Context, core *kube.Client, name string, subject *corev1.Pod) (corev1.ResourceList, error) {
	if core == nil {
		return nil, errors.New("only the API server knows them")
	}
	node, err := core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := podsOnNode(ctx, core, name)
	if err != nil {
		return nil, err
	}
	return nrt.Headroom(node.Status.Allocatable, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == subject.UID })), nil
}

func fitOnNode(status *query.Status, pod *corev1.Pod, headroom corev1.ResourceList) nodeFit {
	ledger := status.Ledger
	result := nodeFit{Kubelet: picture.Settings(ledger.Kubelet)}
	if fault := sourceFault(status, query.SourcePodResources); fault != "" {
		result.Fit = nrt.Fit{Node: ledger.Node, Verdict: nrt.CannotTell, Why: "the kubelet cannot be read: " + fault}
		return result
	}
	if i := slices.IndexFunc(ledger.Pods, func(p nrt.Pod) bool { return p.UID != "" && p.UID == nrt.KubeletUID(pod) }); i >= 0 && pod.Spec.NodeName == ledger.Node {
		if result.Admitted = pod.Status.StartTime != nil && pod.Status.Phase != corev1.PodFailed; !result.Admitted {
			ledger = ledger.Without(ledger.Pods[i].Key())
		}
	}
	if !result.Admitted {
		result.Fit = ledger.Fit(pod, headroom)
		if result.Verdict == nrt.Fits && sourceFault(status, query.SourceCheckpoints) != "" {
			result.Notes = append(result.Notes, "the kubelet's checkpoints are not read, so what other pods' init containers hold counts as free")
		}
		return result
	}
	result.Fit = nrt.Fit{Node: ledger.Node, Verdict: nrt.Fits}
	for _, c := range placement.Of(status) {
		if c.Namespace == pod.Namespace && c.Pod == pod.Name {
			pinned := len(c.CPUs)+len(c.Memory)+len(c.Devices) > 0
			result.Placements = append(result.Placements, nrt.Placement{Container: c.Name, Pinned: pinned, Zones: c.Zones(), Aligned: c.Verdict == placement.Aligned})
			for _, how := range c.How {
				result.Notes = append(result.Notes, fmt.Sprintf("container %s is %s: %s", c.Name, c.Verdict, how))
			}
		}
	}
	return result
}

// rejectionOf looks up a rejected pod in its agent's decision log.
func (s *nodeSource) rejectionOf(ctx context.Context, pod *corev1.Pod) *rejection {
	if pod.Status.Phase != corev1.PodFailed || !strings.HasPrefix(pod.Status.Message, "Pod was rejected") {
		return nil
	}
	r := &rejection{Node: pod.Spec.NodeName, Reason: pod.Status.Reason}
	peers := slices.DeleteFunc(slices.Clone(s.asked), func(peer query.Peer) bool { return !s.onNode() && peer.Node != r.Node })
	filter := url.Values{"at": {"rejected"}, "namespace": {pod.Namespace}, "pod": {pod.Name}}
	for _, answer := range query.Ask[policies.Page](ctx, peers, query.DecisionsPath+"?"+filter.Encode()) {
		for _, event := range answer.Value.Events {
			var input struct{ Pod struct{ UID string } }
			var fit nrt.Fit
			if json.Unmarshal(event.Input, &input) == nil && input.Pod.UID == string(pod.UID) && json.Unmarshal(event.Result, &fit) == nil {
				r.Time, r.Recorded = event.Timestamp, &fit
			}
		}
	}
	return r
}

func explainStatus(explanations []explanation) error {
	var status error
	for _, e := range explanations {
		has := func(verdict nrt.Verdict) bool {
			return slices.ContainsFunc(e.Nodes, func(n nodeFit) bool { return n.Verdict == verdict })
		}
		switch {
		case has(nrt.Fits):
		case has(nrt.CannotTell):
			status = exitStatus(failed)
		default:
			return exitStatus(1)
		}
	}
	return status
}
