package nodes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
)

// Kubeconfig holds the flags that choose a cluster.
type Kubeconfig struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// KubeconfigFlags adds --kubeconfig and --context, which is all that a server takes.
func KubeconfigFlags(cmd *cobra.Command) *Kubeconfig {
	k := &Kubeconfig{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	cmd.Flags().StringVar(&k.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, then the pod's service account)")
	clientcmd.RecommendedConfigOverrideFlags("").CurrentContext.BindStringFlag(cmd.Flags(), &k.overrides.CurrentContext)
	return k
}

// ClientFlags adds [KubeconfigFlags], and kubectl's flags for impersonation and the request timeout.
func ClientFlags(cmd *cobra.Command) *Kubeconfig {
	k, flags, kubectl := KubeconfigFlags(cmd), cmd.Flags(), clientcmd.RecommendedConfigOverrideFlags("")
	kubectl.AuthOverrideFlags.Impersonate.BindStringFlag(flags, &k.overrides.AuthInfo.Impersonate)
	kubectl.AuthOverrideFlags.ImpersonateUID.BindStringFlag(flags, &k.overrides.AuthInfo.ImpersonateUID)
	kubectl.AuthOverrideFlags.ImpersonateGroups.BindStringArrayFlag(flags, &k.overrides.AuthInfo.ImpersonateGroups)
	flags.StringVar(&k.overrides.Timeout, clientcmd.FlagTimeout, "", fmt.Sprintf("how long to wait for one answer from the API server or an agent, such as 5s (default %s)", query.Timeout))
	return k
}

// Loader reads the kubeconfig when it is first used.
func (k *Kubeconfig) Loader() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.rules, &k.overrides)
}

// Config fails if no cluster is configured. Its Timeout is zero unless --request-timeout is set.
func (k *Kubeconfig) Config() (*rest.Config, error) {
	config, err := k.Loader().ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("no cluster to ask: %w; set --kubeconfig or KUBECONFIG", err)
	}
	// With a pod's service account, the loader ignores these flags.
	if as := k.overrides.AuthInfo; as.Impersonate != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: as.Impersonate, UID: as.ImpersonateUID, Groups: as.ImpersonateGroups}
	}
	if k.overrides.Timeout != "" {
		config.Timeout, err = clientcmd.ParseTimeout(k.overrides.Timeout)
	}
	return config, err
}

// Absent says that there is no kubeconfig, that none was asked for, and that this is not a pod.
func (k *Kubeconfig) Absent() bool {
	_, err := k.Loader().ClientConfig()
	return clientcmd.IsEmptyConfig(err) && k.rules.ExplicitPath == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == ""
}

// ConfigIfAny returns nil on a machine that is not part of a cluster.
func (k *Kubeconfig) ConfigIfAny() (*rest.Config, error) {
	if k.Absent() {
		return nil, nil
	}
	config, err := k.Loader().ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("%w; set --kubeconfig, or give the pod a service account token", err)
	}
	return config, nil
}

// Client is paced for a few requests about each of many nodes, and every request has a deadline.
func (k *Kubeconfig) Client() (*kube.Client, error) {
	config, err := k.Config()
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst, config.Timeout = 100, 200, cmp.Or(config.Timeout, query.Timeout)
	return kube.NewClient(config)
}

// Complete completes names from the cluster. It offers nothing if the request is slow or fails.
func (k *Kubeconfig) Complete(list func(context.Context, *kube.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		var names []string
		core, err := k.Client()
		if err == nil {
			names, err = list(ctx, core)
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
	}
}

func (k *Kubeconfig) completeFlag(cmd *cobra.Command, flag, resource string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, k.Complete(func(ctx context.Context, core *kube.Client) ([]string, error) {
		return ListNames(ctx, core.RESTClient().Get().Resource(resource))
	})))
}

// NamespaceFlag adds -n, which completes from the cluster.
func (k *Kubeconfig) NamespaceFlag(cmd *cobra.Command, usage string) *string {
	namespace := cmd.Flags().StringP("namespace", "n", "", usage)
	k.completeFlag(cmd, "namespace", "namespaces")
	return namespace
}

// NamespaceFilter adds -n and -A to a command that lists all namespaces by default.
// Its result gives the chosen namespace, or "" for all. As in kubectl, -A overrides -n.
func (k *Kubeconfig) NamespaceFilter(cmd *cobra.Command, usage string) func() string {
	namespace := k.NamespaceFlag(cmd, usage)
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "show all namespaces, which is the default without -n")
	return func() string {
		if *all {
			return ""
		}
		return *namespace
	}
}

// ListNames makes a list request that fetches only metadata.
func ListNames(ctx context.Context, request *rest.Request) ([]string, error) {
	result := request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw() // Its error was checked above.
	var list metav1.PartialObjectMetadataList
	err := json.Unmarshal(body, &list)
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, err
}

// PodsOn lists the pods that are bound to a node.
func PodsOn(ctx context.Context, core *kube.Client, node string) ([]*corev1.Pod, error) {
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
