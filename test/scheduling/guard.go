package scheduling

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/replica"
)

const registrations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"

// Register sends every binding to one replica, and returns when the API server does so.
func (c *Cluster) Register(ctx context.Context, to *replica.Replica) error {
	body, err := json.Marshal(registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "guard"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "bind.topokeeper.io", ClientConfig: registrationv1.WebhookClientConfig{URL: new(to.URL()), CABundle: to.Certificate},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/binding", "bindings"}},
			}},
			FailurePolicy: new(registrationv1.Ignore), SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
			TimeoutSeconds: new(int32(3)), AdmissionReviewVersions: []string{"v1"},
		}},
	})
	if err != nil {
		return err
	}
	if err := c.Core.RESTClient().Post().AbsPath(registrations).Body(body).Do(ctx).Error(); err != nil {
		return err
	}
	probe := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "no-such-pod"}, Target: corev1.ObjectReference{Name: "no-such-node"}}
	return Await(ctx, time.Minute, func() error {
		err := c.Core.Pods("default").Bind(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if to.Sum(ctx, "request_duration_seconds_count") == 0 {
			return errors.Join(fmt.Errorf("no binding has reached %s", to.URL()), err)
		}
		return nil
	})
}

// Unregister undoes Register.
func (c *Cluster) Unregister(ctx context.Context) error {
	return c.Core.RESTClient().Delete().AbsPath(registrations, "guard").Do(ctx).Error()
}
