package sim

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// criServer answers only the calls that read.
type criServer struct {
	cri.UnimplementedRuntimeServiceServer
	*Runtime
}

func (criServer) Version(context.Context, *cri.VersionRequest) (*cri.VersionResponse, error) {
	return &cri.VersionResponse{RuntimeName: "sim", RuntimeVersion: "1.0.0"}, nil
}

func (s criServer) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	response := &cri.ListPodSandboxResponse{}
	pods, _ := s.everything()
	for _, pod := range pods {
		response.Items = append(response.Items, &cri.PodSandbox{
			Id: pod.Id, Metadata: &cri.PodSandboxMetadata{Namespace: pod.Namespace, Name: pod.Name, Uid: pod.Uid}, Labels: pod.Labels, Annotations: pod.Annotations,
		})
	}
	return response, nil
}

func (s criServer) ListContainers(context.Context, *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	response := &cri.ListContainersResponse{}
	_, containers := s.everything()
	for _, c := range containers {
		response.Containers = append(response.Containers, &cri.Container{
			Id: c.Id, PodSandboxId: c.PodSandboxId, Metadata: &cri.ContainerMetadata{Name: c.Name}, State: cri.ContainerState_CONTAINER_RUNNING,
		})
	}
	return response, nil
}

func (s criServer) ContainerStatus(_ context.Context, request *cri.ContainerStatusRequest) (*cri.ContainerStatusResponse, error) {
	s.mu.Lock()
	c := s.containers[request.GetContainerId()]
	s.mu.Unlock()
	if c == nil {
		return nil, status.Error(codes.NotFound, "no such container")
	}
	info, err := json.Marshal(object{"runtimeSpec": object{"process": object{"env": c.Env}, "linux": object{"cgroupsPath": c.Linux.CgroupsPath}}})
	cpu := c.Linux.Resources.Cpu
	return &cri.ContainerStatusResponse{
		Info: map[string]string{"info": string(info)},
		Status: &cri.ContainerStatus{
			Id: c.Id, Metadata: &cri.ContainerMetadata{Name: c.Name}, State: cri.ContainerState_CONTAINER_RUNNING, CreatedAt: c.CreatedAt,
			Image:     &cri.ImageSpec{Image: image},
			Resources: &cri.ContainerResources{Linux: &cri.LinuxContainerResources{CpusetCpus: cpu.Cpus, CpusetMems: cpu.Mems, CpuShares: int64(cpu.Shares.GetValue())}},
		},
	}, err
}
