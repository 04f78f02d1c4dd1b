package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/text"
)

// nodeSource is the flags that say where to learn the state of nodes: from agents, or from this machine.
type nodeSource struct {
	*agents
	cmd   *cobra.Command
	local bool
	// probe reads this machine. It is nil where the agent cannot run.
	probe func(context.Context) (*query.Status, error)
	// asked are the agents that statuses turned to.
	asked []query.Peer
}

type statusAnswer = query.Answer[query.Status]

func nodeSourceFlags(cmd *cobra.Command) *nodeSource {
	s := &nodeSource{agents: agentFlags(cmd), cmd: cmd}
	s.addProbe()
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("node", s.completeNames(func(ctx context.Context, core *kube.Client) ([]string, error) {
		return listNames(ctx, core.RESTClient().Get().Resource("nodes"))
	})))
	return s
}

// onNode says whether the flags point at this machine and not at a cluster.
func (s *nodeSource) onNode() bool { return s.local || s.stateDir != "" }

// fallBack turns to this machine when no cluster is configured and no flag has chosen.
func (s *nodeSource) fallBack() {
	_, err := s.kubeconfig.loader().ClientConfig()
	if s.onNode() || s.probe == nil || !clientcmd.IsEmptyConfig(err) || len(s.selection.Nodes) > 0 || s.selection.NodeSelector != "" {
		return
	}
	const defaultStateDir = "/var/lib/topokeeper"
	if _, err := os.Stat(filepath.Join(defaultStateDir, query.SocketName)); err == nil {
		s.stateDir = defaultStateDir
		return
	}
	s.local = true
	s.cmd.PrintErrln("No cluster is configured, so this is about the machine that you are on.")
}

// statuses returns an answer for each chosen node.
func (s *nodeSource) statuses(ctx context.Context) ([]statusAnswer, error) {
	if s.fallBack(); s.local {
		status, err := s.probe(ctx)
		if err != nil {
			return nil, err
		}
		return []statusAnswer{{Node: status.Ledger.Node, Value: *status}}, nil
	}
	var err error
	if s.asked, err = s.peers(ctx); err != nil {
		return nil, fmt.Errorf("%w\non a node, --local reads it without an agent", err)
	}
	answers := query.Ask[query.Status](ctx, s.asked, query.StatusPath)
	for i, answer := range answers {
		switch {
		case answer.Err != nil:
		case answer.Value.Ledger == nil:
			answers[i].Err = errors.New("the agent has not read its node yet; try again")
		case s.stateDir != "":
			answers[i].Node = answer.Value.Ledger.Node
		}
	}
	return answers, nil
}

// answered splits answers into the statuses and one error for the nodes that gave none.
func answered(answers []statusAnswer) (statuses []*query.Status, failures error) {
	for i, answer := range answers {
		if answer.Err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", answer.Node, answer.Err))
		} else {
			statuses = append(statuses, &answers[i].Value)
		}
	}
	return statuses, failures
}

// sourceFault returns why one of a node's sources is not being read, if it is not.
func sourceFault(status *query.Status, name string) string {
	i := slices.IndexFunc(status.Sources, func(s query.Source) bool { return s.Name == name && !s.OK })
	if i < 0 {
		return ""
	}
	return cmp.Or(status.Sources[i].Detail, "turned off")
}

// warnIfStale says which nodes' kubelets cannot be read now, as what is shown of them is old or missing.
func (s *nodeSource) warnIfStale(statuses []*query.Status) {
	for _, status := range statuses {
		if fault := sourceFault(status, query.SourcePodResources); fault != "" {
			s.cmd.PrintErrln(text.Printable(status.Ledger.Node + ": who holds what is old or unknown: " + fault))
		}
	}
}

// restConfig is paced for a few requests about each of many nodes.
func (s *nodeSource) restConfig() (*rest.Config, error) {
	config, err := s.kubeconfig.rest()
	if err == nil {
		config.QPS, config.Burst, config.Timeout = 100, 200, query.Timeout
	}
	return config, err
}

func (s *nodeSource) core() (*kube.Client, error) {
	config, err := s.restConfig()
	if err != nil {
		return nil, err
	}
	return kube.NewClient(config)
}

// forEachNode calls visit with 0 to count-1, several at a time.
func forEachNode(count int, visit func(i int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { visit(i); return nil })
	}
	_ = group.Wait() // No visit fails.
}

func podsOnNode(ctx context.Context, core *kube.Client, node string) ([]*corev1.Pod, error) {
	list, err := core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, err
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

// completeNames completes from the cluster, and offers nothing if that is slow or fails.
func (s *nodeSource) completeNames(list func(context.Context, *kube.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		var names []string
		core, err := s.core()
		if err == nil {
			names, err = list(ctx, core)
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// namespaceFlag adds -n, which completes from the cluster.
func (s *nodeSource) namespaceFlag(usage string) *string {
	namespace := s.cmd.Flags().StringP("namespace", "n", "", usage)
	cobra.CheckErr(s.cmd.RegisterFlagCompletionFunc("namespace", s.completeNames(func(ctx context.Context, core *kube.Client) ([]string, error) {
		return listNames(ctx, core.RESTClient().Get().Resource("namespaces"))
	})))
	return namespace
}

func listNames(ctx context.Context, request *rest.Request) ([]string, error) {
	body, err := request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	err = json.Unmarshal(body, &list)
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, err
}
