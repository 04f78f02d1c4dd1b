package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt"
)

const (
	// A kubelet answers before it has its pods and its managers' state. For this long
	// after a restart, or after the first contact, an answer that lacks them is refused.
	restartGrace, firstGrace = 30 * time.Second, 2 * time.Second
	// The configuration changes only with a restart, and each read of configz costs the
	// API server an access review. So it is read again only at one resync in this many.
	resyncsPerConfigz = 30
)

// Reader reads the kubelet for one goroutine.
type Reader struct {
	client *podResources
	source ConfigSource
	saved  checkpoints
	// unwatched is why changes to the checkpoints raise no event.
	unwatched error

	// connection is the last one that answered. Until graceEnds its kubelet may be starting, unless it was seen whole.
	connection int64
	graceEnds  time.Time
	whole      bool
	// delivered is the connection of the last good read.
	delivered int64

	config Config
	// outdated says that config is from before a restart, and due that it is merely time to read it again.
	outdated, due bool
	resyncs       int
}

// Result is one read. Each error is about one source.
type Result struct {
	// Reading has only its kubelet fields filled, and those only if Err is nil.
	Reading nrt.Reading
	// Config is the last good one if ConfigErr is set.
	Config                        Config
	Err, ConfigErr, CheckpointErr error
	// Restarted marks the first good read of a kubelet other than the one last read.
	Restarted bool
}

// NewReader calls changed, which must not block, when the kubelet's state may have changed, until ctx ends.
func NewReader(ctx context.Context, socket string, source ConfigSource, changed func()) (*Reader, error) {
	if err := source.check(); err != nil {
		return nil, err
	}
	client, err := dial(socket)
	if err != nil {
		return nil, err
	}
	go client.watch(ctx, changed)
	r := &Reader{client: client, source: source, saved: checkpoints{dir: source.Dir}}
	if source.Dir != "" {
		r.unwatched = notify(ctx, source.Dir, changed)
	}
	return r, nil
}

// Absent says that there is no sign of a kubelet on this machine.
func (r *Reader) Absent() bool {
	_, err := os.Stat(r.client.socket)
	return r.connection == 0 && errors.Is(err, fs.ErrNotExist)
}

// CPUsChanged returns when exclusive CPUs last changed hands, or the present time if that is not known.
func (r *Reader) CPUsChanged() time.Time { return r.saved.cpusChanged() }

// Wait returns when a Read is within the rate limit. Call it before each.
func (r *Reader) Wait(ctx context.Context) error { return r.client.limiter.WaitN(ctx, callsPerRead) }

// Resync has the next Read look at the configuration again, if that is due.
func (r *Reader) Resync() {
	r.resyncs++
	r.due = !r.usesConfigz() || r.resyncs%resyncsPerConfigz == 0
}

func (r *Reader) usesConfigz() bool { return strings.HasPrefix(r.config.Source, "https:") }

// Read reads everything. Pods are the API server's, by which a partial answer is recognised.
func (r *Reader) Read(ctx context.Context, pods map[string]*corev1.Pod) Result {
	result := Result{Config: r.config}
	reading := &result.Reading
	parsed := make(chan struct{})
	go func() {
		defer close(parsed)
		reading.Checkpoints, result.CheckpointErr = r.saved.read()
	}()
	reading.Allocatable, reading.Listed, result.Err = r.client.read(ctx)
	<-parsed
	result.CheckpointErr = errors.Join(r.unwatched, result.CheckpointErr)
	if result.Err != nil {
		return result
	}

	if connection := r.client.dials.Load(); connection != r.connection {
		grace := restartGrace
		if r.connection == 0 {
			grace = firstGrace
		}
		r.connection, r.graceEnds, r.whole, r.outdated = connection, time.Now().Add(grace), false, true
	}
	starting := time.Now().Before(r.graceEnds)
	if r.outdated || r.due {
		// While a kubelet starts, or when it has not restarted at all, silence from configz is no reason to trust a file.
		config, err := r.source.read(ctx, r.usesConfigz() && (starting || !r.outdated))
		if r.due = false; err == nil {
			r.config, r.outdated = config, false
		} else if r.outdated {
			result.ConfigErr = err
		}
	}
	result.Config, reading.Kubelet = r.config, r.config.Kubelet
	if starting && !r.whole {
		result.Err = partial(reading, pods, r.saved.present() && result.CheckpointErr == nil)
		r.whole = result.Err == nil && pods != nil
	}
	if result.Err == nil {
		result.Restarted, r.delivered = r.delivered != 0 && r.delivered != r.connection, r.connection
	}
	return result
}

// partial says what a kubelet that is still starting has left out. Saved says that its checkpoints were read.
func partial(reading *nrt.Reading, pods map[string]*corev1.Pod, saved bool) error {
	if reading.Kubelet.CPUPolicy == "static" && len(reading.Allocatable.GetCpuIds()) == 0 ||
		reading.Kubelet.MemoryPolicy == "Static" && len(reading.Allocatable.GetMemory()) == 0 {
		return errors.New("the kubelet is starting, and offers no CPUs or memory yet")
	}
	listed := make(map[string]bool, len(reading.Listed))
	for _, pod := range reading.Listed {
		listed[pod.GetNamespace()+"/"+pod.GetName()] = true
	}
	missing := 0
	for key, pod := range pods {
		active := pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodPending && pod.Status.StartTime != nil
		if active && pod.DeletionTimestamp == nil && !listed[key] {
			missing++
		}
	}
	// With the checkpoints, the API server's pods are charged whether they are listed or not. Only an empty list then hides something.
	if missing > 0 && (len(listed) == 0 && len(reading.Checkpoints.CPUs) > 0 || !saved) {
		return fmt.Errorf("the kubelet is starting, and does not list %d of its pods yet", missing)
	}
	return nil
}
