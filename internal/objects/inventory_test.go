package objects

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/policies/input"
)

func TestInventory(t *testing.T) {
	inventory := NewInventory(nil)
	for _, text := range []string{
		`{kind: ResourceSlice, spec: {driver: gpu.io, pool: {name: p, generation: 1}, devices: [{name: stale}]}}`,
		`{kind: ResourceSlice, spec: {driver: gpu.io, pool: {name: p, generation: 2}, devices: [
			{name: bare, attributes: {numaNode: {int: 4}}, taints: [{key: own, effect: NoSchedule}]},
			{name: list, attributes: {resource.kubernetes.io/numaNode: {ints: [4, 0]}, numaNode: {int: 0}}},
			{name: negative, attributes: {gpu.io/numaNode: {int: -1}, other.io/numaNode: {int: 0}}},
			{name: no-such-zone, attributes: {numaNode: {int: 9}}}]}}`,
		`{kind: ResourceSlice, spec: {driver: gpu.io, pool: {name: p, generation: 1}, devices: [{name: late}]}}`,
		`{kind: ResourceSlice, spec: {driver: dra.cpu, pool: {name: p}, devices: [
			{name: v1beta1, basic: {attributes: {numaNodeID: {int: 0}, resource.kubernetes.io/pcieRoot: {string: "pci0000:40"}}}}]}}`,
		`{kind: DeviceTaintRule, spec: {deviceSelector: {driver: gpu.io, device: bare}, taint: {key: rule, effect: NoExecute}}}`,
		`{kind: DeviceTaintRule, spec: {deviceSelector: {driver: dra.cpu, device: bare}, taint: {key: all-must-match}}}`,
		`{kind: DeviceTaintRule, spec: {deviceSelector: {deviceClassName: gpu}, taint: {key: unknowable}}}`,
		`{kind: DeviceTaintRule, spec: {taint: {key: no-selector}}}`,
	} {
		var object map[string]any
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		object["apiVersion"] = "resource.k8s.io/v1"
		if err := inventory.Add(object); err != nil {
			t.Fatal(err)
		}
	}
	got := inventory.Devices(func(id int) (string, bool) { return fmt.Sprint("node-", id/4), id == 0 || id == 4 })
	want := []input.Device{
		{Driver: "dra.cpu", Pool: "p", ID: "v1beta1", Zone: "node-0", Zones: []string{"node-0"}, PCIeRoot: "pci0000:40", PCIeRoots: []string{"pci0000:40"}},
		{Driver: "gpu.io", Pool: "p", ID: "bare", Zone: "node-1", Zones: []string{"node-1"}, Taints: []input.Taint{{Key: "own", Effect: "NoSchedule"}, {Key: "rule", Effect: "NoExecute"}}},
		{Driver: "gpu.io", Pool: "p", ID: "list", Zone: "node-1", Zones: []string{"node-1", "node-0"}},
		{Driver: "gpu.io", Pool: "p", ID: "negative"},
		{Driver: "gpu.io", Pool: "p", ID: "no-such-zone"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
