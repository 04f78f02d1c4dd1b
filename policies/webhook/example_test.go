package webhook_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/webhook"
)

const createPod = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
	"uid": "1", "operation": "CREATE", "namespace": "ml",
	"object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"annotations": {"kueue.x-k8s.io/podset-slice-size": "4"}}}}}`

// This answers one request. A real server also needs [webhook.TLSConfig], since the API server calls webhooks over TLS only.
func ExampleHandler() {
	ctx := context.Background()
	engine, err := policies.Load(ctx, policies.Options{Timeout: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := policies.NewCluster("1.35", "")
	if err != nil {
		log.Fatal(err)
	}
	handler := webhook.Handler(webhook.Options{Engine: engine, Cluster: cluster})

	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodPost, "/validate", strings.NewReader(createPod)))
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(answer.Body.Bytes(), &review); err != nil {
		log.Fatal(err)
	}
	fmt.Println("allowed:", review.Response.Allowed)
	fmt.Println(review.Response.Result.Message)
	// Output:
	// allowed: false
	// [tas-slice-pair] metadata.annotations[kueue.x-k8s.io/podset-slice-size]: needs podset-slice-required-topology; set both or neither
}
