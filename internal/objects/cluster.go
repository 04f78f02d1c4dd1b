package objects

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topokeeper/topokeeper/policies/input"
)

// The newest versions whose behavior the built-in rules know.
const (
	LatestKubernetes = "1.37"
	LatestKueue      = "0.20"
)

// firstKueueWithTAS also keeps 0.2, which is what YAML makes of an unquoted 0.20, from turning every gate off.
const firstKueueWithTAS = 9

// never stands for a gate that is off in every known version.
const never = math.MaxUint

// kubernetesGates and kueueGates give the minor version from which each gate is on by default.
var (
	kubernetesGates = map[string]uint{
		"DynamicResourceAllocation": 34,
		"DRAAdminAccess":            34,
		"DRAPrioritizedList":        34,
		"DRAConsumableCapacity":     36,
		"DRADeviceTaints":           36,
		"DRAExtendedResource":       36,
		"DRAPartitionableDevices":   36,
		"DRADeviceTaintRules":       37,
		"DRADerivedAttributes":      never,
		"DRAListTypeAttributes":     never,
	}
	kueueGates = map[string]uint{
		"TopologyAwareScheduling":                14,
		"ElasticJobsViaWorkloadSlices":           18,
		"KueueDRAIntegration":                    18,
		"KueueDRARejectWorkloadsWhenDRADisabled": 18,
		"TASMultiLayerTopology":                  19,
		"TASGroupedPodSetSlicing":                20,
		"TASPartialSlices":                       20,
		"TASRejectFalseUnconstrainedTopology":    never,
		"TASTopologySpreading":                   never,
	}
)

// Cluster is what rules assume about the cluster that an object is meant for.
type Cluster struct {
	// Version is "major.minor".
	Version string
	Gates   map[string]bool
	// UnknownGates are those given that have no default here. Users' rules see them all the same.
	UnknownGates []string
}

// NewCluster takes a version such as "1.34" or "v1.34.3", and gates such as "A=true,B=false"
// that override that version's defaults. It assumes the latest Kueue.
func NewCluster(kubernetesVersion, gates string) (Cluster, error) {
	return NewClusterWithKueue(kubernetesVersion, LatestKueue, gates)
}

// NewClusterWithKueue is [NewCluster] for a given version of Kueue, such as "0.19" or "v0.19.2".
func NewClusterWithKueue(kubernetesVersion, kueueVersion, gates string) (Cluster, error) {
	kueue, err := version.ParseGeneric(kueueVersion)
	if err != nil || kueue.Major() != 0 || kueue.Minor() < firstKueueWithTAS {
		return Cluster{}, fmt.Errorf("%q is not a version of Kueue from 0.%d on; write one such as %q, with quotes in YAML", kueueVersion, firstKueueWithTAS, LatestKueue)
	}
	parsed, err := version.ParseGeneric(kubernetesVersion)
	if err != nil || parsed.Major() != 1 {
		return Cluster{}, fmt.Errorf("%q is not a Kubernetes version; write one such as %s", kubernetesVersion, LatestKubernetes)
	}
	c := Cluster{Version: fmt.Sprintf("1.%d", parsed.Minor()), Gates: map[string]bool{}}
	for name, since := range kubernetesGates {
		c.Gates[name] = parsed.Minor() >= since
	}
	for name, since := range kueueGates {
		c.Gates[name] = kueue.Minor() >= since
	}
	for setting := range strings.SplitSeq(gates, ",") {
		if strings.TrimSpace(setting) == "" {
			continue
		}
		name, value, _ := strings.Cut(setting, "=")
		name = strings.TrimSpace(name)
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		if err != nil || name == "" {
			return Cluster{}, fmt.Errorf("bad feature gate %q; write Name=true or Name=false", setting)
		}
		if _, ok := c.Gates[name]; !ok {
			c.UnknownGates = append(c.UnknownGates, name)
		}
		c.Gates[name] = on
	}
	return c, nil
}

// Input returns what rules see of an object: its creation or, if old is not nil, its update.
func (c Cluster) Input(at input.Point, object, old map[string]any) *input.Input {
	in := &input.Input{
		At:                at,
		Operation:         "CREATE",
		Object:            object,
		PodSets:           podSets(object, nil),
		Gates:             c.Gates,
		KubernetesVersion: c.Version,
	}
	if old != nil {
		in.Operation, in.OldObject = "UPDATE", old
	}
	return in
}

// SetContext gives an input its related objects, and completes a TrainJob's pod sets with its runtime.
func SetContext(in *input.Input, context input.Context) {
	in.Context = &context
	if context.TrainingRuntime != nil {
		in.PodSets = podSets(in.Object, context.TrainingRuntime)
	}
}

// Previous returns the input for creating the old object of an update, among the same related objects.
func Previous(update *input.Input) *input.Input {
	old := Cluster{Version: update.KubernetesVersion, Gates: update.Gates}.Input(update.At, update.OldObject, nil)
	if update.Context != nil {
		context := *update.Context
		context.Devices = nil // They are the new object's.
		SetContext(old, context)
	}
	return old
}

// WithoutGuesses returns the input less the pod sets that were found by their shape, or nil if it has none.
func WithoutGuesses(in *input.Input) *input.Input {
	guessed := func(set input.PodSet) bool { return set.ByShape }
	if !slices.ContainsFunc(in.PodSets, guessed) {
		return nil
	}
	certain := *in
	certain.PodSets = slices.DeleteFunc(slices.Clone(in.PodSets), guessed)
	return &certain
}
