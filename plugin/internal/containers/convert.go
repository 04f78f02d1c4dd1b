package containers

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/containerd/nri/pkg/api"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// Where containerd and CRI-O name the image, before NRI had a field for it.
const (
	containerdImage = "io.kubernetes.cri.image-name"
	crioImage       = "io.kubernetes.cri-o.ImageName"
)

func fromNRI(pod *api.PodSandbox, c *api.Container) *Container {
	linux := c.GetLinux()
	cpu := linux.GetResources().GetCpu()
	container := &Container{
		ID: c.GetId(), Name: c.GetName(),
		Image: cmp.Or(c.GetAnnotations()[containerdImage], c.GetAnnotations()[crioImage], c.GetImage().GetName()),
		Pod: Pod{
			Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUid(), Labels: pod.GetLabels(), Annotations: kube.WithoutLastApplied(pod.GetAnnotations()),
			QOS: qosOf(cmp.Or(pod.GetLinux().GetCgroupParent(), linux.GetCgroupsPath())),
		},
		CPUs: cpu.GetCpus(), Mems: cpu.GetMems(), Shares: cpu.GetShares().GetValue(),
		CgroupsPath: linux.GetCgroupsPath(),
		Seen:        seenAt(c.GetCreatedAt()),
	}
	for _, d := range linux.GetDevices() {
		container.Devices = append(container.Devices, DeviceNode{Path: d.GetPath(), Block: d.GetType() == "b", Major: d.GetMajor(), Minor: d.GetMinor()})
	}
	for _, d := range c.GetCDIDevices() {
		container.CDIDevices = append(container.CDIDevices, d.GetName())
	}
	return container
}

func fromCRI(pod *cri.PodSandbox, response *cri.ContainerStatusResponse) *Container {
	status := response.GetStatus()
	resources := status.GetResources().GetLinux()

	// containerd and CRI-O both put the OCI spec here. With another runtime the cgroup stays unknown.
	var info struct {
		RuntimeSpec struct {
			Linux struct {
				CgroupsPath string
				Devices     []struct {
					Path, Type   string
					Major, Minor int64
				}
			}
		}
	}
	_ = json.Unmarshal([]byte(response.GetInfo()["info"]), &info)
	linux := info.RuntimeSpec.Linux

	meta := pod.GetMetadata()
	container := &Container{
		ID: status.GetId(), Name: status.GetMetadata().GetName(), Image: status.GetImage().GetImage(),
		Pod: Pod{
			Namespace: meta.GetNamespace(), Name: meta.GetName(), UID: meta.GetUid(), Labels: pod.GetLabels(), Annotations: kube.WithoutLastApplied(pod.GetAnnotations()),
			QOS: qosOf(linux.CgroupsPath),
		},
		CPUs: resources.GetCpusetCpus(), Mems: resources.GetCpusetMems(), Shares: uint64(resources.GetCpuShares()),
		CgroupsPath: linux.CgroupsPath,
		Seen:        seenAt(status.GetCreatedAt()),
	}
	for _, d := range linux.Devices {
		container.Devices = append(container.Devices, DeviceNode{Path: d.Path, Block: d.Type == "b", Major: d.Major, Minor: d.Minor})
	}
	return container
}

func seenAt(createdNanos int64) time.Time {
	if createdNanos == 0 {
		return time.Now()
	}
	return time.Unix(0, createdNanos)
}
