package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/query/client"
)

// registration is one webhook of a ValidatingWebhookConfiguration.
type registration struct {
	Name         string
	ClientConfig struct {
		URL     string
		Service *struct{ Namespace, Name, Path string }
	}
	Rules             []struct{ Resources []string }
	NamespaceSelector *metav1.LabelSelector
}

func (w registration) hasPath(path string) bool {
	return strings.HasSuffix(w.ClientConfig.URL, path) || w.ClientConfig.Service != nil && w.ClientConfig.Service.Path == path
}

func (w registration) covers(resource string) bool {
	return slices.ContainsFunc(w.Rules, func(rule struct{ Resources []string }) bool { return slices.Contains(rule.Resources, resource) })
}

// checkWebhooks checks the guard and the webhook, where they are installed. Both fail open, so no user would notice a fault.
func (c *cluster) checkWebhooks(ctx context.Context, r *report) {
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Webhooks []registration
		}
	}
	if err := call(ctx, c.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"), &list); err != nil {
		r.skipped("guard, webhook", err.Error())
		return
	}
	validating := false
	for _, configuration := range list.Items {
		for _, w := range configuration.Webhooks {
			switch {
			case w.hasPath("/bind") && w.covers("pods/binding"):
				c.guarded = true
				c.checkGuard(ctx, r, w)
			case w.hasPath("/validate") && strings.Contains(configuration.Metadata.Name+w.Name, "topokeeper"):
				validating = true
				c.checkWebhook(ctx, r, w)
			}
		}
	}
	for _, component := range []string{"guard", "webhook"} {
		if component == "guard" && c.guarded || component == "webhook" && validating {
			continue
		}
		// Without the right to list pods, the check "agent" has been reported as skipped.
		if pods, err := c.api.Pods(c.namespace).List(ctx, metav1.ListOptions{LabelSelector: client.Selector(component)}); err == nil && len(pods.Items) > 0 {
			r.add(Problem, component, "its pods exist, but no ValidatingWebhookConfiguration sends them anything", "upgrade the release to restore the configuration")
		}
	}
}

// probeAnnotation is misspelled on purpose: the webhook names it in a warning.
const probeAnnotation = "kueue.x-k8s.io/podset-topokeeper-doctor"

const probeJob = `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "topokeeper-doctor-"}, "spec": {"template": {
	"metadata": {"annotations": {"` + probeAnnotation + `": "true"}},
	"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}}}}`

// checkWebhook creates a Job as a dry run, which must come back with the webhook's warning.
func (c *cluster) checkWebhook(ctx context.Context, r *report, w registration) {
	const check = "webhook"
	covered := c.api.RESTClient().Get().Resource("namespaces").Param("fieldSelector", "status.phase=Active")
	if selector, err := metav1.LabelSelectorAsSelector(w.NamespaceSelector); err == nil {
		covered.Param("labelSelector", selector.String())
	}
	namespaces, err := nodes.ListNames(ctx, covered)
	if err != nil || len(namespaces) == 0 {
		r.skipped(check, "no namespace was found to try it in: "+cmp.Or(err, errors.New("its selector matches none")).Error())
		return
	}
	namespace := namespaces[max(0, slices.Index(namespaces, metav1.NamespaceDefault))]
	result := c.api.RESTClient().Post().AbsPath("/apis/batch/v1/namespaces", namespace, "jobs").Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").Body([]byte(probeJob)).WarningHandler(rest.NoWarnings{}).Do(ctx)
	const fix = "check that its pods are ready, that its certificate matches the caBundle, and that the API server can reach its port"
	switch err := result.Error(); {
	case strings.Contains(fmt.Sprint(result.Warnings(), err), probeAnnotation):
		r.ok(check, "it judged a dry run in namespace "+namespace)
	case err == nil:
		r.add(Problem, check, "a dry run passed without its warning, so objects are admitted unchecked", fix)
	case strings.Contains(err.Error(), "failed calling webhook") && strings.Contains(err.Error(), "topokeeper"):
		r.add(Problem, check, "a dry run failed: "+err.Error(), fix)
	default:
		r.skipped(check, "a Job could not be created as a dry run: "+err.Error())
	}
}
