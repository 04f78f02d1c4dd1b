package topokeeper.keep_only_devices_test

import data.topokeeper.exclude

test_leaves_out_other_devices_and_nothing_else if {
	names := ["cpu", "memory", "hugepages-1Gi", "nvidia.com/gpu", "rdma/hca", "devices.kubevirt.io/kvm", "nvidia.com/gpu.shared"]
	exclude.resources == {"devices.kubevirt.io/kvm", "nvidia.com/gpu.shared"} with input.resources as names
}
