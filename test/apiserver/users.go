package apiserver

import (
	"context"
	"encoding/json"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// User returns the configuration of a new user who has these rights in the whole cluster, once they have taken effect.
func (s *Server) User(ctx context.Context, name string, rules ...rbacv1.PolicyRule) (*rest.Config, error) {
	// A right to one more page shows when the authorizer has seen the role and its binding.
	const probe = "/livez/etcd"
	meta := metav1.ObjectMeta{Name: name}
	for resource, object := range map[string]any{
		"clusterroles": rbacv1.ClusterRole{ObjectMeta: meta, Rules: append(rules, rbacv1.PolicyRule{NonResourceURLs: []string{probe}, Verbs: []string{"get"}})},
		"clusterrolebindings": rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
		},
	} {
		body, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		request := s.Core.RESTClient().Post().AbsPath("/apis/rbac.authorization.k8s.io/v1", resource).SetHeader("Content-Type", "application/json")
		if err := request.Body(body).Do(ctx).Error(); err != nil {
			return nil, err
		}
	}
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = name
	client, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return config, wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return client.RESTClient().Get().AbsPath(probe).Do(ctx).Error() == nil, nil
	})
}
