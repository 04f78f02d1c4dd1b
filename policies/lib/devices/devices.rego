# METADATA
# description: Allocated DRA devices, their taints and their tolerations.
package topokeeper.lib.devices

# METADATA
# description: The DRA devices of the container or, in the CLI, of the claim. Most have none, and rules stop here.
allocated contains device if {
	some device in input.container.devices
	device.driver
}

allocated contains device if some device in input.context.devices

# Its first line lets the engine see, without evaluating anything, that most containers have none.
several if {
	allocated[_]
	count(allocated) > 1
}

# METADATA
# description: The PCIe roots that a device is near. Its driver may list several.
pcie_roots(device) := {root | some root in object.get(device, "pcieRoots", [device.pcieRoot])} if device.pcieRoot

name(device) := concat("/", [device.driver, device.pool, device.id])

# METADATA
# description: The device's tolerations that match a taint, as the scheduler matches them.
matching(device, taint) := [toleration |
	some toleration in device.tolerations
	object.get(toleration, "effect", "") in {"", taint.effect}
	object.get(toleration, "key", "") in {"", taint.key}
	_value_matches(toleration, taint)
]

_value_matches(toleration, _) if toleration.operator == "Exists"

_value_matches(toleration, taint) if {
	object.get(toleration, "operator", "") in {"", "Equal"}
	object.get(toleration, "value", "") == object.get(taint, "value", "")
}
