// Command deviceplugin offers the lab's kubelet four imaginary GPUs in each of its two zones, until it is killed.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const (
	resource = "example.com/gpu"
	endpoint = "example-gpu.sock"
)

type plugin struct {
	api.UnimplementedDevicePluginServer
}

func (plugin) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

func (plugin) ListAndWatch(_ *api.Empty, stream api.DevicePlugin_ListAndWatchServer) error {
	var list api.ListAndWatchResponse
	for i := range int64(8) {
		topology := &api.TopologyInfo{Nodes: []*api.NUMANode{{ID: i / 4}}}
		list.Devices = append(list.Devices, &api.Device{ID: fmt.Sprint("gpu", i), Health: api.Healthy, Topology: topology})
	}
	if err := stream.Send(&list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (plugin) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	var response api.AllocateResponse
	for range request.GetContainerRequests() {
		response.ContainerResponses = append(response.ContainerResponses, &api.ContainerAllocateResponse{})
	}
	return &response, nil
}

func main() {
	for ; ; time.Sleep(time.Second) {
		log.Print(serve())
	}
}

// serve returns when its socket is gone, which is how a kubelet announces that it has restarted.
func serve() error {
	const socket = api.DevicePluginPath + endpoint
	_ = os.Remove(socket) // Listen fails if it is still there.
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	defer server.Stop()
	api.RegisterDevicePluginServer(server, plugin{})
	go func() { log.Print(server.Serve(listener)) }()

	kubelet, err := grpc.NewClient("unix://"+api.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer kubelet.Close()
	_, err = api.NewRegistrationClient(kubelet).Register(context.Background(), &api.RegisterRequest{Version: api.Version, Endpoint: endpoint, ResourceName: resource})
	for ; err == nil; time.Sleep(time.Second) {
		_, err = os.Stat(socket)
	}
	return err
}
