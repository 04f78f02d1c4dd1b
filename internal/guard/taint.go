package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/wake"
)

// liftTaints removes the startup taint from each node whose room the guard has read. A room that
// cannot tell counts too: waiting longer would not help, and would keep the node out of use for good.
func (g *Guard) liftTaints(ctx context.Context) {
	key, warnings := g.options.StartupTaint, rate.Sometimes{Interval: time.Minute}
	for wake.Sleep(ctx, time.Second) {
		if !g.lease.held() || g.cluster.outdated() != nil {
			continue
		}
		tainted, now := map[string]int{}, time.Now()
		g.cluster.eachNode(func(n *node) {
			if n.object == nil {
				return
			}
			if i := slices.IndexFunc(n.object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key }); i >= 0 {
				if room, _, unknown := n.survey(now); room != nil && unknown != unknownStale {
					tainted[n.name] = i
				}
			}
		})
		for name, i := range tainted {
			switch err := g.removeTaint(ctx, name, i); {
			case err == nil:
				g.options.Logger.Info("lifted the startup taint", "node", name, "taint", key)
			case !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil: // Invalid says that the taints have changed.
				warnings.Do(func() {
					g.options.Logger.Warn("the startup taint cannot be lifted; the guard needs the right to patch nodes", "node", name, "error", err)
				})
			}
		}
	}
}

func (g *Guard) removeTaint(ctx context.Context, node string, index int) error {
	path := fmt.Sprint("/spec/taints/", index)
	patch, _ := json.Marshal([]map[string]string{ // It has only strings.
		{"op": "test", "path": path + "/key", "value": g.options.StartupTaint},
		{"op": "remove", "path": path},
	})
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := g.writes.Nodes().Patch(ctx, node, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}
