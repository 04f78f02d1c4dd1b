package policies

import (
	"context"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

// This file keeps the names that were released in this package and now live in another.

type (
	// Point is [input.Point].
	Point = input.Point
	// Input is [input.Input].
	Input = input.Input
	// Node is [input.Node].
	Node = input.Node
	// Taint is [input.Taint].
	Taint = input.Taint
	// Zone is [input.Zone].
	Zone = input.Zone
	// Pod is [input.Pod].
	Pod = input.Pod
	// Container is [input.Container].
	Container = input.Container
	// Overlap is [input.Overlap].
	Overlap = input.Overlap
	// Device is [input.Device].
	Device = input.Device
	// Toleration is [input.Toleration].
	Toleration = input.Toleration
	// ExcludeInput is [input.ExcludeInput].
	ExcludeInput = input.ExcludeInput
	// Locality is [input.Locality].
	Locality = input.Locality
	// PodSet is [input.PodSet].
	PodSet = input.PodSet
	// Context is [input.Context].
	Context = input.Context
	// TAS is [input.TAS].
	TAS = input.TAS
	// Layer is [input.Layer].
	Layer = input.Layer
	// Action is [input.Action].
	Action = input.Action
	// Finding is [input.Finding].
	Finding = input.Finding
	// Void is [input.Void].
	Void = input.Void
	// Result is [input.Result].
	Result = input.Result
	// Decision is [input.Decision].
	Decision = input.Decision
	// Exclusions is [input.Exclusions].
	Exclusions = input.Exclusions
)

// The points and actions of package [input].
const (
	AtNode    = input.AtNode
	AtAudit   = input.AtAudit
	AtWebhook = input.AtWebhook
	AtCLI     = input.AtCLI
	Allow     = input.Allow
	Off       = input.Off
	DryRun    = input.DryRun
	Warn      = input.Warn
	Deny      = input.Deny
)

type (
	// Log is [decisionlog.Log].
	Log = decisionlog.Log
	// LogOptions is [decisionlog.Options].
	LogOptions = decisionlog.Options
	// Event is [decisionlog.Event].
	Event = decisionlog.Event
	// Filter is [decisionlog.Filter].
	Filter = decisionlog.Filter
	// Page is [decisionlog.Page].
	Page = decisionlog.Page
)

// The constants of package [decisionlog].
const (
	DefaultLogBytes = decisionlog.DefaultBytes
	DefaultLogAge   = decisionlog.DefaultAge
	MinLogBytes     = decisionlog.MinBytes
	MaxPage         = decisionlog.MaxPage
	PathRules       = decisionlog.PathRules
	PathExclude     = decisionlog.PathExclude
	PathRejected    = decisionlog.PathRejected
	LabelNode       = decisionlog.LabelNode
	LabelAt         = decisionlog.LabelAt
	LabelNamespace  = decisionlog.LabelNamespace
	LabelName       = decisionlog.LabelName
)

// OpenLog is [decisionlog.Open].
func OpenLog(o LogOptions) *Log { return decisionlog.Open(o) }

// ReadLog is [decisionlog.Read].
func ReadLog(ctx context.Context, dir string, f Filter) (Page, error) {
	return decisionlog.Read(ctx, dir, f)
}

type (
	// Cluster is what rules assume about the cluster that an object is meant for.
	Cluster = objects.Cluster
	// Topologies is a set of Kueue Topologies.
	Topologies = objects.Topologies
	// Inventory joins DRA allocations with the ResourceSlices and DeviceTaintRules that describe their devices.
	Inventory = objects.Inventory
	// Allocation is a device as a claim's status names it.
	Allocation = objects.Allocation
)

// LatestKubernetes is the newest version whose behavior the built-in rules know.
const LatestKubernetes = objects.LatestKubernetes

// NewCluster takes a version such as "1.34", and gates such as "A=true,B=false" that override that version's defaults.
func NewCluster(kubernetesVersion, gates string) (Cluster, error) {
	return objects.NewCluster(kubernetesVersion, gates)
}

// NewTopologies picks the Topologies from among API objects.
func NewTopologies(all []map[string]any) *Topologies { return objects.NewTopologies(all) }

// NewInventory returns an empty inventory. With no attributes it uses [DefaultNUMAAttributes].
func NewInventory(numaAttributes []string) *Inventory { return objects.NewInventory(numaAttributes) }

// DefaultNUMAAttributes returns the device attributes that are known to hold a NUMA node, in the order that they are tried.
func DefaultNUMAAttributes() []string { return objects.DefaultNUMAAttributes() }

// Allocations returns the devices allocated to an object, if it is a ResourceClaim.
func Allocations(object map[string]any) ([]Allocation, error) { return objects.Allocations(object) }
