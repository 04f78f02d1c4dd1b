package guard

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/gentype"
	"k8s.io/utils/ptr"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
)

const (
	// A standby takes a Lease that it has seen unchanged for leaseTime. The holder stops deciding
	// holdTime after its last renewal, so the two never decide at once. Neither reads the other's clock.
	leaseTime, holdTime = 15 * time.Second, 10 * time.Second
	renewEvery          = 2 * time.Second
)

// The holder's annotations on the Lease.
const (
	addressAnnotation     = "topokeeper.io/address"
	certificateAnnotation = "topokeeper.io/certificate-sha256"
	modeAnnotation        = "topokeeper.io/mode"
)

// lease chooses the one replica that decides. client-go's leader election would link the client of every API group.
type lease struct {
	options  Options
	client   *gentype.Client[*coordinationv1.Lease]
	identity string
	// tried says that the Lease has been asked for once, with any result.
	tried atomic.Bool
	// look asks for a reading before the next one is due.
	look     wake.Signal
	warnings rate.Sometimes

	// seen is the Lease as it was last read, and seenSince when it was first read like that. They belong to run.
	seen      *coordinationv1.Lease
	seenSince time.Time

	mu        sync.Mutex
	heldUntil time.Time
	inherited time.Time
	other     peer
}

// peer is how to reach another replica.
type peer struct{ address, certificate string }

func newLease(client *kube.Client, options Options) *lease {
	return &lease{
		options: options, client: client.Leases(options.Namespace), identity: options.Name + "_" + rand.Text()[:8],
		look: wake.New(), warnings: rate.Sometimes{Interval: time.Minute},
	}
}

// decides says whether this replica does, and when the reservations of the one before it have all ended.
func (l *lease) decides(now time.Time) (decides bool, inherited time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.options.Namespace == "" || now.Before(l.heldUntil), l.inherited
}

func (l *lease) held() bool {
	decides, _ := l.decides(time.Now())
	return decides
}

// holder returns the zero value unless another replica holds the Lease.
func (l *lease) holder() peer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.other
}

// unreachable reports that a request could not be forwarded, perhaps because the holder has just left.
func (l *lease) unreachable(err error) {
	l.look.Raise()
	l.warn("bindings are not checked for fit, as the deciding replica cannot be reached", err)
}

func (l *lease) warn(message string, err error) {
	l.warnings.Do(func() { l.options.Logger.Warn(message, "lease", l.options.Namespace+"/"+l.options.Lease, "error", err) })
}

// run holds the Lease when it can, but only while outdated returns nil: a replica that is blind leaves it to the other.
func (l *lease) run(ctx context.Context, outdated func() error) {
	if l.options.Namespace == "" {
		l.options.Logger.Warn("deciding without a Lease, so run no second replica; set KUBERNETES_NAMESPACE to use one")
		l.tried.Store(true)
		return
	}
	defer l.release(context.WithoutCancel(ctx))
	for wake.Sleep(ctx, recheck) {
		able := outdated() == nil
		if !able && !l.tried.Load() {
			continue
		}
		if err := l.step(ctx, able); err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			l.warn("the Lease cannot be read or written; without a holder no binding is checked for fit", err)
		} else if err != nil {
			continue // The other replica was quicker.
		}
		l.tried.Store(true)
		pause, cancel := context.WithTimeout(ctx, renewEvery-recheck)
		l.look.Wait(pause)
		cancel()
	}
}

func (l *lease) step(ctx context.Context, able bool) error {
	ctx, cancel := context.WithTimeout(ctx, holdTime/2)
	defer cancel()
	start, before := time.Now(), l.seen
	current, err := l.client.Get(ctx, l.options.Lease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if !able {
			return nil
		}
		created := l.claimed(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.options.Lease}})
		if created, err = l.client.Create(ctx, created, metav1.CreateOptions{}); err == nil {
			l.hold(created, start, before != nil && !l.mine(before))
		}
		return err
	}
	if err != nil {
		return err
	}
	if l.seen = current; before == nil || !before.Spec.RenewTime.Equal(current.Spec.RenewTime) {
		l.seenSince = time.Now()
	}
	// A holder that had this replica's address when it started was its previous run.
	free := ptr.Deref(current.Spec.HolderIdentity, "") == "" || time.Since(l.seenSince) >= leaseTime ||
		before == nil && current.Annotations[addressAnnotation] == l.options.Address
	if !l.mine(current) {
		l.follow(current)
	}
	if !able || !free && !l.mine(current) {
		return nil
	}
	renewed, err := l.client.Update(ctx, l.claimed(current), metav1.UpdateOptions{})
	if err == nil {
		l.hold(renewed, start, !l.mine(current))
	}
	return err
}

func (l *lease) mine(object *coordinationv1.Lease) bool {
	return object != nil && ptr.Deref(object.Spec.HolderIdentity, "") == l.identity
}

func (l *lease) claimed(current *coordinationv1.Lease) *coordinationv1.Lease {
	next, now := current.DeepCopy(), metav1.NowMicro()
	if !l.mine(current) {
		next.Spec.HolderIdentity, next.Spec.AcquireTime = &l.identity, &now
		next.Spec.LeaseTransitions = new(ptr.Deref(current.Spec.LeaseTransitions, -1) + 1)
	}
	next.Spec.RenewTime, next.Spec.LeaseDurationSeconds = &now, new(int32(leaseTime/time.Second))
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, addressAnnotation, l.options.Address)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, certificateAnnotation, l.ownCertificate())
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, modeAnnotation, l.options.Mode)
	return next
}

// hold notes a write of the Lease that began at start.
func (l *lease) hold(written *coordinationv1.Lease, start time.Time, takenOver bool) {
	l.seen = written
	l.mu.Lock()
	defer l.mu.Unlock()
	if takenOver {
		l.inherited = time.Now().Add(reservationTime)
	}
	if !start.Before(l.heldUntil) {
		l.options.Logger.Info("this replica decides", "mode", l.options.Mode)
	}
	l.heldUntil, l.other = start.Add(holdTime), peer{}
}

func (l *lease) follow(current *coordinationv1.Lease) {
	next := peer{current.Annotations[addressAnnotation], current.Annotations[certificateAnnotation]}
	l.mu.Lock()
	defer l.mu.Unlock()
	if next.address != l.other.address && next.address != "" {
		l.options.Logger.Info("another replica decides", "address", next.address)
	}
	l.heldUntil, l.other = time.Time{}, next
}

// release lets the standby take over without waiting for the Lease to run out.
func (l *lease) release(ctx context.Context) {
	l.mu.Lock()
	l.heldUntil = time.Time{}
	l.mu.Unlock()
	if !l.mine(l.seen) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	// A renewal that was cut short may have been stored, so the last reading could be outdated.
	current, err := l.client.Get(ctx, l.options.Lease, metav1.GetOptions{})
	if err == nil && l.mine(current) {
		current.Spec.HolderIdentity = nil
		delete(current.Annotations, addressAnnotation)
		_, err = l.client.Update(ctx, current, metav1.UpdateOptions{})
	}
	if err != nil {
		l.options.Logger.Warn("the Lease was not given up, so the standby waits until it runs out", "error", err)
	}
}

func (l *lease) ownCertificate() string {
	certificate, err := l.options.TLS.GetCertificate(&tls.ClientHelloInfo{})
	if err != nil {
		return ""
	}
	return certificateHash(certificate.Certificate[0])
}

func certificateHash(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}
