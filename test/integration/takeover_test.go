//go:build integration

package integration

import (
	"fmt"
	"testing"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/apiserver"
)

// OpenShift has this admission plugin on. It lets only those who may delete an object change its owners.
func TestTakingOverWhereOwnersAreProtected(t *testing.T) {
	server, err := apiserver.Start(t.Context(), "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.InstallCRD(t.Context()))

	for name, tc := range map[string]struct {
		verbs []string
		owner string
	}{
		"with delete, the Node becomes the owner": {[]string{"get", "list", "watch", "create", "update", "delete"}, "Node"},
		"without it, the old owner stays":         {[]string{"get", "list", "watch", "create", "update"}, "Namespace"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, server)
			ownedBy := func(kind string) func(*v1alpha2.NodeResourceTopology) error {
				return func(object *v1alpha2.NodeResourceTopology) error {
					if len(object.OwnerReferences) != 1 || object.OwnerReferences[0].Kind != kind {
						return fmt.Errorf("owners = %v, want only a %s", object.OwnerReferences, kind)
					}
					return nil
				}
			}
			config, err := server.User(r.ctx, r.name,
				rbacv1.PolicyRule{APIGroups: []string{"topology.node.k8s.io"}, Resources: []string{"noderesourcetopologies"}, Verbs: tc.verbs},
				rbacv1.PolicyRule{APIGroups: []string{"", "resource.k8s.io"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}})
			must(t, err)
			must(t, apiserver.WriteKubeconfig(config, r.Path("kubeconfig")))
			r.overwrite("node-feature-discovery-topology-updater",
				`"metadata":{"name":"`+r.name+`","ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"nfd","uid":"1"}]}`)

			r.startAgent()
			r.awaitAvailable("cpu", 7, 8)
			r.admit(r.Pinned("a", 2))
			r.awaitAvailable("cpu", 6, 8)
			r.await("the owner", ownedBy(tc.owner))
			r.awaitReady()

			// This is what the garbage collector does when the old exporter is removed.
			must(t, server.NRTs().Delete(r.ctx, r.name, metav1.DeleteOptions{}))
			r.await("the next object's owner", ownedBy("Node"))
		})
	}
}
