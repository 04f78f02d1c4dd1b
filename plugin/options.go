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
	KubeletConfigURI   string
	// TokenFile, if it exists, holds the token for configz.
	TokenFile            string
	NRISocket, CRISocket string
	EBPF                 bool
	// NUMAAttributes are the attributes of a DRA device that may hold its NUMA node, in order.
	NUMAAttributes []string

	// The rest is not used by Probe.

	Engine *policies.Engine
	// Reloaded signals each attempt of Engine to load its rules.
	Reloaded <-chan struct{}
	Log      *policies.Log
	// PolicyTimeout bounds the whole answer to the runtime.
	PolicyTimeout time.Duration
	// Resync and AuditInterval are the periods of reading and auditing without an event. Zero means never.
	Resync, AuditInterval time.Duration

	NoPublish, NoFingerprint bool
	// OnlyNamespace, if set, excludes the pods of all other namespaces.
	OnlyNamespace string
	// Print is given each new object that is not published. It may block, and then misses some.
	Print func(*v1alpha2.NodeResourceTopology)

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}
