// Package plugin is the node agent: an NRI plugin that keeps its node's
// NodeResourceTopology exact and judges each container before it is created.
//
// Events only wake one loop, which reads the sources again and builds an
// immutable snapshot. Everything else works from the last snapshot. Any source
// may be absent; the agent then does what it can, and says what is missing.
//
// The agent runs on Linux only.
package plugin

import (
	"log/slog"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/policies"
)

// Options configure an agent. An empty path turns its source off.
type Options struct {
	Node    string
	Version string
	// Cluster is nil where there is none.
	Cluster *rest.Config

	Sysfs, Cgroupfs    string
	PodResourcesSocket string
	KubeletDir         string
	// DevicePluginsDir holds the device checkpoint. The default is in KubeletDir, or else where the kubelet always puts it.
	DevicePluginsDir string
	KubeletConfigURI string
	// KubeletConfigFile is read when configz fails. The default is config.yaml in KubeletDir.
	// KubeletConfigDir holds the drop-ins that are merged over a file.
	KubeletConfigFile, KubeletConfigDir string
	// KubeletCAFile holds further authorities for the kubelet's serving certificate.
	KubeletCAFile string
	// KubeletConfigViaProxy reads configz through the API server.
	KubeletConfigViaProxy bool
	// TokenFile, if it exists, holds the token for configz.
	TokenFile            string
	NRISocket, CRISocket string
	EBPF                 bool
	// NUMAAttributes are the attributes of a DRA device that may hold its NUMA node, in order.
	NUMAAttributes []string
	// KernelZoneNames numbers the zones by the kernel's IDs, and not by position.
	KernelZoneNames bool

	// The rest is not used by Probe.

	// Engine has the built-in rules alone by default.
	Engine *policies.Engine
	// Reloaded signals each attempt of Engine to load its rules.
	Reloaded <-chan struct{}
	// Log may be nil.
	Log *policies.Log
	// StateDir is where the agents of a node meet, and keep what they know of the kubelet's configuration.
	StateDir string
	// Locked, if set, is closed once this agent alone may publish and evict.
	Locked <-chan struct{}
	// PolicyTimeout bounds the whole answer to the runtime.
	PolicyTimeout time.Duration
	// Resync and AuditInterval are the periods of reading and auditing without an event. Zero means never.
	Resync, AuditInterval time.Duration

	NoPublish, NoFingerprint bool
	// OnlyNamespace, if set, excludes the pods of all other namespaces.
	OnlyNamespace string
	// Print, if set, is given each new object that is not published. It may block, and then misses some.
	Print func(*v1alpha2.NodeResourceTopology)

	Logger  *slog.Logger
	Metrics prometheus.Registerer
	// TextMetrics leaves the containers' series out of Metrics. The caller serves them with [Agent.WriteMetrics].
	TextMetrics bool
}
