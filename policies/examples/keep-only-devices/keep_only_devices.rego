# Publishes only the devices that the scheduler should align, and leaves out all others.
package topokeeper.exclude

kept_devices := ["nvidia.com/gpu", "rdma/*"]

resources contains name if {
	some name in input.resources

	# Only a device's name has a slash, so cpu, memory and hugepages stay.
	contains(name, "/")
	every pattern in kept_devices {
		not glob.match(pattern, null, name)
	}
}
