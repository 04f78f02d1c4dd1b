package objects

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topokeeper/topokeeper/policies/input"
)

// LatestKubernetes is the newest version whose behavior the built-in rules know.
const LatestKubernetes = "1.37"

// gatesOnSince gives the minor version of Kubernetes from which each gate is on by default.
// Kueue's gates are on, as they are from Kueue 0.19.
var gatesOnSince = map[string]uint{
	"DynamicResourceAllocation": 34,
	"DRAAdminAccess":            34,
	"DRAPrioritizedList":        34,
	"DRAConsumableCapacity":     36,
	"DRADeviceTaints":           36,
	"DRAExtendedResource":       36,
	"DRAPartitionableDevices":   36,
	"DRADeviceTaintRules":       37,
	"DRAListTypeAttributes":     math.MaxUint,

	"TopologyAwareScheduling":      0,
	"TASMultiLayerTopology":        0,
	"ElasticJobsViaWorkloadSlices": 0,
}

// Cluster is what rules assume about the cluster that an object is meant for.
type Cluster struct {
	// Version is "major.minor".
	Version string
	Gates   map[string]bool
	// UnknownGates are those given that have no default here. Users' rules see them all the same.
	UnknownGates []string
}

// NewCluster takes a version such as "1.34" or "v1.34.3", and gates such as "A=true,B=false"
// that override that version's defaults.
func NewCluster(kubernetesVersion, gates string) (Cluster, error) {
	parsed, err := version.ParseGeneric(kubernetesVersion)
	if err != nil || parsed.Major() != 1 {
		return Cluster{}, fmt.Errorf("%q is not a Kubernetes version; write one such as %s", kubernetesVersion, LatestKubernetes)
	}
	c := Cluster{Version: fmt.Sprintf("1.%d", parsed.Minor()), Gates: map[string]bool{}}
	for name, since := range gatesOnSince {
		c.Gates[name] = parsed.Minor() >= since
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
		PodSets:           PodSets(object),
		Gates:             c.Gates,
		KubernetesVersion: c.Version,
	}
	if old != nil {
		in.Operation, in.OldObject = "UPDATE", old
	}
	return in
}
