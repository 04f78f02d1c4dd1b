// Package admission is what the webhook and the guard share: a certificate that follows its files,
// reading AdmissionReviews within a memory budget, and wording the answer.
package admission

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/topokeeper/topokeeper/internal/jsonsize"
)

// MaxRequestBytes holds two objects of the API server's own limit, 3 MiB, and their envelope.
const MaxRequestBytes = 7 << 20

const (
	// judgingBytes is the memory that the requests being judged share. A request that needs more is judged alone.
	judgingBytes = 64 << 20
	// bodyBytes is the memory that large bodies share, from before they are read until they are answered.
	// Bodies up to smallBody are not counted, so that a slow sender cannot hold up ordinary requests.
	bodyBytes = 24 << 20
	smallBody = 128 << 10
	// turnWait is how long a request waits for either.
	turnWait = time.Second
)

// ErrBusy is the error of a request that did not get its turn.
var ErrBusy = errors.New("too many requests are being judged at once; run more replicas")

var (
	errTooLarge = fmt.Errorf("the request is larger than the limit of %d MiB", MaxRequestBytes>>20)
	reviewType  = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}
)

// Reader reads AdmissionReviews, and bounds the memory of those that are not answered yet.
type Reader struct {
	bodies, judging *semaphore.Weighted
	leastCost       int64
}

// NewReader returns a reader that lets at most the given number of requests be judged at once.
func NewReader(concurrent int64) *Reader {
	return &Reader{semaphore.NewWeighted(bodyBytes), semaphore.NewWeighted(judgingBytes), judgingBytes / concurrent}
}

// Read passes the request to judge, which must answer it. If the request is bad, too large or has to wait too long,
// Read answers with an HTTP error, so that the API server applies its failure policy, and returns the cause.
func (r *Reader) Read(w http.ResponseWriter, from *http.Request, judge func(*admissionv1.AdmissionRequest)) error {
	status, err := r.read(w, from, judge)
	if err != nil {
		http.Error(w, err.Error(), status)
	}
	return err
}

func (r *Reader) read(w http.ResponseWriter, from *http.Request, judge func(*admissionv1.AdmissionRequest)) (status int, err error) {
	length := from.ContentLength
	if length > MaxRequestBytes {
		return http.StatusRequestEntityTooLarge, errTooLarge
	}
	if length < 0 || length > smallBody {
		reserved := cmp.Or(max(length, 0), MaxRequestBytes)
		if !acquire(from.Context(), r.bodies, reserved) {
			return http.StatusTooManyRequests, ErrBusy
		}
		defer r.bodies.Release(reserved)
	}
	body := bytes.NewBuffer(make([]byte, 0, max(length, 0)+bytes.MinRead))
	_, err = body.ReadFrom(http.MaxBytesReader(w, from.Body, MaxRequestBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, errTooLarge
	}
	if err != nil {
		return http.StatusBadRequest, fmt.Errorf("reading the request: %w", err)
	}

	size := jsonsize.Of(body.Bytes())
	if err := size.Check(); err != nil {
		return http.StatusBadRequest, fmt.Errorf("the request %w", err)
	}
	cost := min(max(size.Memory(), r.leastCost), judgingBytes)
	if !acquire(from.Context(), r.judging, cost) {
		return http.StatusTooManyRequests, ErrBusy
	}
	defer r.judging.Release(cost)
	request, err := parse(body.Bytes())
	if err != nil {
		return http.StatusBadRequest, fmt.Errorf("not an AdmissionReview of admission.k8s.io/v1: %w", err)
	}
	judge(request)
	return http.StatusOK, nil
}

func acquire(ctx context.Context, from *semaphore.Weighted, n int64) bool {
	ctx, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	return from.Acquire(ctx, n) == nil
}

func parse(data []byte) (*admissionv1.AdmissionRequest, error) {
	var review admissionv1.AdmissionReview
	if err := kjson.Unmarshal(data, &review); err != nil {
		return nil, err
	}
	if review.TypeMeta != reviewType {
		return nil, fmt.Errorf("it has kind %.60q and apiVersion %.60q", review.Kind, review.APIVersion)
	}
	if review.Request == nil {
		return nil, errors.New("it has no request")
	}
	return review.Request, nil
}
