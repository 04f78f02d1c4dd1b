package kubelet

import (
	"errors"
	"iter"
	"slices"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// The numbers of pod_resources in the answer to List, of a pod's containers, and of a container's cpu_ids.
const podsField, containersField, cpusField = 1, 3, 3

// listCodec decodes only those pods of a List that differ from the last one's, which is rarely more than one.
// The others keep their addresses, by which nrt.Accountant recognises them. It serves one call at a time.
type listCodec struct {
	encoding.CodecV2
	byWire map[string]*wirePod
	// field and cpus are buffers that each pod reuses.
	field []byte
	cpus  []uint64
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
			c.field = append(c.field[:0], field...)
			c.sortCPUs()
			known = c.byWire[string(c.field)]
		}
		if known == nil {
			// One field is a whole answer that lists one pod.
			var one podresources.ListPodResourcesResponse
			if err := proto.Unmarshal(c.field, &one); err != nil {
				return err
			}
			known = &wirePod{string(c.field), one.GetPodResources()[0]}
		}
		byWire[known.wire] = known
		list.PodResources = append(list.PodResources, known.pod)
	}
	c.byWire = byWire
	return nil
}

// sortCPUs makes an unchanged pod's bytes the same: the kubelet lists a container's CPUs in a new order each time.
func (c *listCodec) sortCPUs() {
	for pod := range contents(c.field, podsField) {
		for container := range contents(pod, containersField) {
			for packed := range contents(container, cpusField) {
				c.sortVarints(packed)
			}
		}
	}
}

// sortVarints leaves alone what it could not write back at the same length.
func (c *listCodec) sortVarints(packed []byte) {
	c.cpus = c.cpus[:0]
	for rest := packed; len(rest) > 0; {
		cpu, length := protowire.ConsumeVarint(rest)
		if length != protowire.SizeVarint(cpu) {
			return
		}
		c.cpus, rest = append(c.cpus, cpu), rest[length:]
	}
	slices.Sort(c.cpus)
	packed = packed[:0]
	for _, cpu := range c.cpus {
		packed = protowire.AppendVarint(packed, cpu)
	}
}

// contents yields what a message's length-delimited fields of one number hold. It stops at damage, which decoding will report.
func contents(message []byte, wanted protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := message; len(rest) > 0; {
			number, kind, length := protowire.ConsumeField(rest)
			if length < 0 {
				return
			}
			if number == wanted && kind == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(rest)
				if value, _ := protowire.ConsumeBytes(rest[tag:]); !yield(value) {
					return
				}
			}
			rest = rest[length:]
		}
	}
}
