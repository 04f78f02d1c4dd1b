package kubelet

import (
	"slices"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

func TestAPodIsKnownAgainWhateverTheOrderOfItsCPUs(t *testing.T) {
	codec := newListCodec()
	decode := func(cpus ...int64) *podresources.PodResources {
		t.Helper()
		wire, err := proto.Marshal(&podresources.ListPodResourcesResponse{PodResources: []*podresources.PodResources{
			{Name: "a", Containers: []*podresources.ContainerResources{{Name: "shared"}, {Name: "app", CpuIds: cpus}}},
		}})
		if err != nil {
			t.Fatal(err)
		}
		var list podresources.ListPodResourcesResponse
		if err := codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire)}, &list); err != nil {
			t.Fatal(err)
		}
		return list.PodResources[0]
	}
	if first, again := decode(300, 2, 127), decode(127, 300, 2); first != again {
		t.Errorf("%v was decoded again, as %v", first, again)
	}
	if got := decode(127, 301, 2).Containers[1].CpuIds; !slices.Equal(got, []int64{2, 127, 301}) {
		t.Errorf("after a change its CPUs are %v", got)
	}
}

func FuzzListCodec(f *testing.F) {
	seed, err := proto.Marshal(&podresources.ListPodResourcesResponse{PodResources: []*podresources.PodResources{
		{Name: "a", Containers: []*podresources.ContainerResources{{Name: "app", CpuIds: []int64{3, 2}}}}, {Name: "b"}, {Name: "b"},
	}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Add(append([]byte{0x10, 7}, seed[:len(seed)-5]...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want podresources.ListPodResourcesResponse
		codec := newListCodec()
		if err := codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(seed)}, &got); err != nil {
			t.Fatal(err)
		}
		err := codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, &got)
		if proto.Unmarshal(data, &want) != nil {
			return
		}
		for _, pod := range slices.Concat(got.PodResources, want.PodResources) {
			for _, container := range pod.Containers {
				slices.Sort(container.CpuIds)
			}
		}
		if err != nil || !slices.EqualFunc(got.PodResources, want.PodResources, func(a, b *podresources.PodResources) bool { return proto.Equal(a, b) }) {
			t.Errorf("got %v, %v; protobuf has %v", &got, err, &want)
		}
	})
}
