package policies

import (
	"context"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

// This file keeps the names that were released in this package and now live in another.

// The types of package [input].
type (
	Point        = input.Point
	Input        = input.Input
	Node         = input.Node
	Taint        = input.Taint
	Zone         = input.Zone
	Pod          = input.Pod
	Container    = input.Container
	Overlap      = input.Overlap
	Device       = input.Device
	Toleration   = input.Toleration
	ExcludeInput = input.ExcludeInput
	Locality     = input.Locality
	PodSet       = input.PodSet
	Context      = input.Context
	TAS          = input.TAS
	Layer        = input.Layer
	Action       = input.Action
	Finding      = input.Finding
	Void         = input.Void
	Result       = input.Result
	Decision     = input.Decision
	Exclusions   = input.Exclusions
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

// The types of package [decisionlog].
type (
	Log        = decisionlog.Log
	LogOptions = decisionlog.Options
	Event      = decisionlog.Event
	Filter     = decisionlog.Filter
	Page       = decisionlog.Page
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
