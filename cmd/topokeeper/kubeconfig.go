package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfig is the flags that choose a cluster.
type kubeconfig struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func kubeconfigFlags(cmd *cobra.Command) *kubeconfig {
	k := &kubeconfig{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	cmd.Flags().StringVar(&k.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, then the pod's service account)")
	clientcmd.RecommendedConfigOverrideFlags("").CurrentContext.BindStringFlag(cmd.Flags(), &k.overrides.CurrentContext)
	return k
}

func (k *kubeconfig) loader() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.rules, &k.overrides)
}

func (k *kubeconfig) rest() (*rest.Config, error) {
	config, err := k.loader().ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("no cluster to ask: %w; set --kubeconfig or KUBECONFIG", err)
	}
	return config, nil
}
