package kubelet

import (
	"errors"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// podsField is the number of pod_resources in the answer to List.
const podsField = 1

// listCodec decodes only those pods of a List that differ from the last one's, which is rarely more than one. It serves one call at a time.
type listCodec struct {
	encoding.CodecV2
	byWire map[string]*wirePod
}

type wirePod struct {
	wire string
	pod  *podresources.PodResources
}

func newListCodec() *listCodec { return &listCodec{CodecV2: encoding.GetCodecV2(protocodec.Name)} }

func (c *listCodec) Unmarshal(data mem.BufferSlice, into any) error {
	list, ok := into.(*podresources.ListPodResourcesResponse)
	if !ok {
		return errors.New("not the answer to List")
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	byWire := make(map[string]*wirePod, len(c.byWire)+1)
	list.PodResources = make([]*podresources.PodResources, 0, len(c.byWire)+1)
	for rest := buffer.ReadOnlyData(); len(rest) > 0; {
		number, kind, length := protowire.ConsumeField(rest)
		if length < 0 {
			return protowire.ParseError(length)
		}
		field := rest[:length]
		if rest = rest[length:]; number != podsField || kind != protowire.BytesType {
			continue
		}
		known := c.byWire[string(field)]
		if known == nil {
			// One field is a whole answer that lists one pod.
			var one podresources.ListPodResourcesResponse
			if err := proto.Unmarshal(field, &one); err != nil {
				return err
			}
			known = &wirePod{string(field), one.GetPodResources()[0]}
		}
		byWire[known.wire] = known
		list.PodResources = append(list.PodResources, known.pod)
	}
	c.byWire = byWire
	return nil
}
