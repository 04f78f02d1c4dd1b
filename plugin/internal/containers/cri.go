package containers

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	criTimeout   = 30 * time.Second
	maxCRIAnswer = 64 << 20
)

// Resync makes the store agree with the runtime's list of running containers, and returns the
// runtime's name and version. It asks about each container that is new, or with refresh about all.
func (s *Store) Resync(ctx context.Context, socket string, refresh bool) (runtime string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w; point --cri-socket at the runtime's socket, or set it to \"\"", socket, err)
		}
	}()
	conn, err := grpc.NewClient("unix:"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxCRIAnswer)))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, criTimeout)
	defer cancel()
	client := cri.NewRuntimeServiceClient(conn)
	if err := s.resync(func() (map[string]*Container, error) { return s.listCRI(ctx, client, refresh) }); err != nil {
		return "", err
	}
	version, _ := client.Version(ctx, &cri.VersionRequest{}) // It only adorns the status.
	return version.GetRuntimeName() + " " + version.GetRuntimeVersion(), nil
}

func (s *Store) listCRI(ctx context.Context, client cri.RuntimeServiceClient, refresh bool) (map[string]*Container, error) {
	list, err := client.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	byID := map[string]*Container{}
	var sandboxes map[string]*cri.PodSandbox
	for _, listed := range list.GetContainers() {
		id, known := listed.GetId(), s.get(listed.GetId())
		running := listed.GetState() == cri.ContainerState_CONTAINER_RUNNING
		// NRI reports a start just before the container runs.
		if known != nil && (running && !refresh || listed.GetState() == cri.ContainerState_CONTAINER_CREATED) {
			byID[id] = known
			continue
		}
		if !running {
			continue
		}
		if sandboxes == nil {
			if sandboxes, err = listSandboxes(ctx, client); err != nil {
				return nil, err
			}
		}
		response, err := client.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: id, Verbose: true})
		if err != nil && status.Code(err) != codes.NotFound {
			return nil, err
		}
		if sandbox := sandboxes[listed.GetPodSandboxId()]; err == nil && sandbox != nil {
			byID[id] = fromCRI(sandbox, response)
		}
	}
	return byID, nil
}

func listSandboxes(ctx context.Context, client cri.RuntimeServiceClient) (map[string]*cri.PodSandbox, error) {
	list, err := client.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	byID := make(map[string]*cri.PodSandbox, len(list.GetItems()))
	for _, sandbox := range list.GetItems() {
		byID[sandbox.GetId()] = sandbox
	}
	return byID, err
}
