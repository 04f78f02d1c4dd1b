package topokeeper.rules.dra_pcie_alignment_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_pcie_alignment

test_gpu_and_nic_apart if {
	got := dra_pcie_alignment.warn with input as _under([["gpu", "a"], ["nic", "b"]])
	got == {`devices are under different PCIe roots: gpu/n1/a under a, nic/n1/b under b; select devices by resource.kubernetes.io/pcieRoot`}
}

test_a_list_without_the_root if {
	got := dra_pcie_alignment.warn with input as _beside(["a", "b"], "c")
	got == {`devices are under different PCIe roots: cpu/n1/0 under a and b, gpu/n1/0 under c; select devices by resource.kubernetes.io/pcieRoot`}
}

test_passes[name] if {
	some name, given in {
		"the second of a list": _beside(["a", "b"], "b"),
		"together": _under([["gpu", "a"], ["nic", "a"]]),
		"a pair under each root": _under([["gpu", "a"], ["nic", "a"], ["gpu", "b"], ["nic", "b"]]),
		"root unknown": {"container": {"devices": [fixtures.device("gpu", "0", {"pcieRoot": "a"}), fixtures.device("cpu", "0", {})]}},
	}
	dra_pcie_alignment.warn == set() with input as given
}

_under(places) := {"container": {"devices": [fixtures.device(driver, root, {"pcieRoot": root}) | some [driver, root] in places]}}

_beside(list, root) := {"container": {"devices": [
	fixtures.device("cpu", "0", {"pcieRoot": list[0], "pcieRoots": list}),
	fixtures.device("gpu", "0", {"pcieRoot": root, "pcieRoots": [root]}),
]}}
