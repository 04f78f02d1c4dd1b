package kubelet

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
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

// Options say where the kubelet is.
type Options struct {
	// Socket serves the podresources API.
	Socket string
	// Config.Dir also holds the checkpoints.
	Config ConfigSource
	// DeviceDir holds the device checkpoint. If it is empty, the reader looks in the usual places.
	DeviceDir string
	// StateDir is the agent's own, or empty.
	StateDir string
}

// Reader reads the kubelet for one goroutine.
type Reader struct {
	options Options
	client  *podResources
	saved   checkpoints
	// watchErr is why changes to the checkpoints raise no event.
	watchErr error

	// connection numbers the last one that answered, and delivered that of the last good read.
	connection, delivered int64
	// Until graceEnds the kubelet may be starting, unless one of its answers was complete.
	graceEnds   time.Time
	sawComplete bool

	config Config
	// configOutdated says that config is from before a restart, and configDue that it is merely time to read it again.
	configOutdated, configDue bool
	resyncs                   int
	running                   runningConfig
	pending                   string
}

// Result is one read. Each error is about one source.
type Result struct {
	// Reading has only its kubelet fields filled, and those only if Err is nil.
	Reading nrt.Reading
	// Config is the last good one if ConfigErr is set.
	Config Config
	// PendingConfig says that the configuration files were edited after the kubelet read them.
	PendingConfig                 string
	Err, ConfigErr, CheckpointErr error
	// Restarted marks the first good read of a kubelet other than the one last read.
	Restarted bool
}

// NewReader calls changed, which must not block, when the kubelet's state may have changed, until ctx ends.
func NewReader(ctx context.Context, o Options, changed func()) (*Reader, error) {
	if err := o.Config.check(); err != nil {
		return nil, err
	}
	client, err := dial(o.Socket)
	if err != nil {
		return nil, err
	}
	go client.watch(ctx, changed)
	r := &Reader{options: o, client: client, running: loadRunning(o.StateDir)}
	if dir := o.Config.Dir; dir != "" {
		r.saved = checkpoints{dir: dir, deviceDir: cmp.Or(o.DeviceDir, findDeviceDir(dir))}
		r.watchErr = notify(ctx, dir, r.saved.deviceDir, changed)
	}
	return r, nil
}

// Absent says that there is no sign of a kubelet on this machine.
func (r *Reader) Absent() bool {
	_, err := os.Stat(r.options.Socket)
	return r.connection == 0 && errors.Is(err, fs.ErrNotExist)
}

// CPUsChanged returns when exclusive CPUs last changed hands, or the present time if that is not known.
func (r *Reader) CPUsChanged() time.Time { return r.saved.cpusChanged() }

// Wait returns when a Read is within the rate limit. Call it before each.
func (r *Reader) Wait(ctx context.Context) error { return r.client.limiter.WaitN(ctx, callsPerRead) }

// Resync has the next Read look at the configuration again, if that is due.
func (r *Reader) Resync() {
	r.resyncs++
	r.configDue = !r.usesConfigz() || r.resyncs%resyncsPerConfigz == 0
}

func (r *Reader) usesConfigz() bool { return r.config.Source != "" && !r.config.fromFiles() }

// Read reads everything. Pods are the API server's, by which an incomplete answer is recognised.
func (r *Reader) Read(ctx context.Context, pods map[string]*corev1.Pod) Result {
	result := Result{Config: r.config, PendingConfig: r.pending}
	reading := &result.Reading
	reading.Allocatable, reading.Listed, result.Err = r.client.read(ctx)
	// The checkpoints come after the list. Read earlier, they could miss what a listed pod's init containers hold.
	reading.Checkpoints, result.CheckpointErr = r.saved.read(len(reading.Allocatable.GetDevices()) > 0)
	result.CheckpointErr = errors.Join(r.watchErr, result.CheckpointErr)
	if result.Err != nil {
		return result
	}

	if connection := r.client.dials.Load(); connection != r.connection {
		grace := restartGrace
		if r.connection == 0 {
			grace = firstGrace
		}
		r.connection, r.graceEnds, r.sawComplete, r.configOutdated = connection, time.Now().Add(grace), false, true
	}
	starting := time.Now().Before(r.graceEnds)
	if r.configOutdated || r.configDue {
		result.ConfigErr = r.readConfig(ctx, starting)
	}
	result.Config, result.PendingConfig, reading.Kubelet = r.config, r.pending, r.config.Kubelet

	if !r.sawComplete {
		if err := incomplete(reading, pods, r.saved.present()); starting || errors.Is(err, errListsNothing) {
			result.Err = err
		}
		r.sawComplete = result.Err == nil && pods != nil
	}
	if result.Err == nil {
		result.Restarted, r.delivered = r.delivered != 0 && r.delivered != r.connection, r.connection
	}
	return result
}

// readConfig fails only if the last configuration is from before a restart.
func (r *Reader) readConfig(ctx context.Context, starting bool) error {
	r.configDue = false
	// While a kubelet starts, silence from configz is no reason to trust a file.
	config, err := r.options.Config.read(ctx, r.usesConfigz() && starting)
	switch {
	case err != nil && r.configOutdated:
		return err
	case err != nil:
		if r.config.fromFiles() {
			r.pending = "the kubelet's configuration can no longer be read: " + err.Error()
		}
		return nil
	case !config.fromFiles():
		r.config, r.pending = config, ""
	case r.configOutdated || r.config.fromFiles(): // Otherwise what configz said of this kubelet still holds.
		socket, err := os.Stat(r.options.Socket)
		if err != nil {
			return err
		}
		r.config, r.pending = r.running.update(config, socket.ModTime(), r.options.StateDir)
	}
	r.configOutdated = false
	return nil
}
