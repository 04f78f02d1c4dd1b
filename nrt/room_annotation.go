package nrt

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
)

// RoomAnnotation holds a node's [Room] on its object.
const RoomAnnotation = "topokeeper.io/room"

const (
	// roomVersion changes when a reader of the last one would misjudge a room. A new field that it may ignore needs none.
	roomVersion  = 1
	maxRoomBytes = 4096
	// podHashLength gives 36 bits. Among 250 pods, a new one has the hash of another once in 270 million times.
	podHashLength = 6
)

// The reasons for which [ReadRoom] fails.
var (
	ErrNoRoom       = errors.New("the object has no room; its agent is older than rooms, or is another exporter")
	ErrRoomFormat   = errors.New("the room is in a format that this version cannot read")
	ErrRoomOutdated = errors.New("the room describes an earlier state of the object; an older agent or another exporter has written since")
)

// ReadRoom returns the room on a node's object.
func ReadRoom(object *v1alpha2.NodeResourceTopology) (*Room, error) {
	text, ok := object.Annotations[RoomAnnotation]
	if !ok {
		return nil, ErrNoRoom
	}
	if len(text) > maxRoomBytes {
		return nil, fmt.Errorf("%w: it is larger than %d bytes", ErrRoomFormat, maxRoomBytes)
	}
	room := &Room{node: object.Name}
	// Unmarshal fills in what it can, so the version is known even if a later format has changed a field's type.
	switch err := json.Unmarshal([]byte(text), &room.state); {
	case room.state.Version > roomVersion:
		return nil, fmt.Errorf("%w: it has version %d; upgrade this program", ErrRoomFormat, room.state.Version)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrRoomFormat, err)
	case room.state.Version != roomVersion:
		return nil, fmt.Errorf("%w: it has no version", ErrRoomFormat)
	case room.state.Digest != digestOf(object):
		return nil, ErrRoomOutdated
	}
	if err := room.state.validate(len(object.Zones)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRoomFormat, err)
	}
	room.zones = zonesOf(object)
	if room.state.Unknown == "" {
		// A newer agent may model a setting that this version does not.
		room.state.Unknown = room.settings().unmodelled()
	}
	return room, nil
}

// zonesOf returns what no exclude-list changes about the object's zones: names, kernel IDs and distances.
func zonesOf(object *v1alpha2.NodeResourceTopology) []Zone {
	zones := make([]Zone, len(object.Zones))
	for position, published := range object.Zones {
		zone := Zone{Name: published.Name, Distances: make([]int, len(zones))}
		for _, attribute := range published.Attributes {
			if attribute.Name == "kernelID" {
				zone.KernelID, _ = strconv.Atoi(attribute.Value) // The digest shows that an agent wrote it.
			}
		}
		for _, cost := range published.Costs {
			if other := slices.IndexFunc(object.Zones, func(z v1alpha2.Zone) bool { return z.Name == cost.Name }); other >= 0 {
				zone.Distances[other] = int(cost.Value)
			}
		}
		zones[position] = zone
	}
	return zones
}

// addRoom annotates an object whose zones and attributes are complete.
func addRoom(object *v1alpha2.NodeResourceTopology, r *Reading, ledger *Ledger) {
	state := ledger.roomState(r.Pods)
	state.Digest = digestOf(object)
	text, _ := json.Marshal(state) // It has only strings and whole numbers.
	if len(text) > maxRoomBytes || len(ledger.Devices) > maxRoomDevices {
		text, _ = json.Marshal(roomState{Version: roomVersion, Digest: state.Digest, Unknown: "the node's state is too large to publish"})
	}
	object.Annotations = map[string]string{RoomAnnotation: string(text)}
}

// roomState takes the API server's pods, or nil if there is no cluster.
func (l *Ledger) roomState(objects map[string]*corev1.Pod) roomState {
	state := roomState{Version: roomVersion, Unknown: l.unmodelled()}
	if state.Unknown == "" {
		state.Kubelet, state.Pods = l.Kubelet.forVerdicts(), l.accountedPods(objects)
		state.store(l.admitNode())
	}
	return state
}

func (k Kubelet) forVerdicts() Kubelet {
	all := k.FeatureGates
	k.Source, k.FeatureGates = "", map[string]bool{}
	for _, name := range modelledGates {
		if on, set := all[name]; set {
			k.FeatureGates[name] = on
		}
	}
	return k
}

// accountedPods leaves out a pod that the API server does not have. Without its object there is no telling
// whether its admission is complete, and a static pod that has no mirror would make the room look outdated for good.
func (l *Ledger) accountedPods(objects map[string]*corev1.Pod) string {
	hashes := make([]string, 0, len(l.Pods))
	for _, pod := range l.Pods {
		holds := slices.ContainsFunc(pod.Containers, func(c Container) bool { return len(c.CPUs)+len(c.Memory)+len(c.Devices) > 0 })
		if !holds || pod.Admitting || pod.UID == "" {
			continue
		}
		if object := objects[pod.Key()]; objects == nil || object != nil && KubeletUID(object) == pod.UID {
			hashes = append(hashes, podHash(pod.UID))
		}
	}
	return strings.Join(sortedSet(hashes), "")
}

func podHash(uid string) string { return shortHash([]byte(uid), podHashLength) }

func shortHash(data []byte, length int) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:length])[:length]
}

// digestOf goes by values, as the API server may spell a quantity in another way.
func digestOf(object *v1alpha2.NodeResourceTopology) string {
	var text []byte
	add := func(attributes v1alpha2.AttributeList) {
		for _, attribute := range attributes {
			text = fmt.Appendf(text, " %q=%q", attribute.Name, attribute.Value)
		}
	}
	add(object.Attributes)
	for _, zone := range object.Zones {
		text = fmt.Appendf(text, "\n%q %q %q", zone.Name, zone.Type, zone.Parent)
		add(zone.Attributes)
		for _, cost := range zone.Costs {
			text = fmt.Appendf(text, " %q %d", cost.Name, cost.Value)
		}
		for _, r := range zone.Resources {
			text = fmt.Appendf(text, " %q %d %d %d", r.Name, r.Capacity.Value(), r.Allocatable.Value(), r.Available.Value())
		}
	}
	return shortHash(text, 16)
}
