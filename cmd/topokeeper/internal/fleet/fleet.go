// Package fleet reads the state of the chosen nodes for the commands that ask about many at once.
// It takes the rooms from one paged list, and turns to a node's agent only for what a room lacks.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
)

// Fleet is the chosen nodes, sorted by name.
type Fleet struct {
	Nodes []Node
	// NoTotals says why the nodes' total requests are not known, or is nil. A count of pods is then an upper bound.
	NoTotals error
	// NoAgent says why an agent that was asked for details gave none, or is nil.
	NoAgent error
	// Client is nil if the flags point at this machine.
	Client *kube.Client

	peers func() ([]client.Peer, error)
	// unmanaged counts the nodes that are left out because they have neither a room nor an agent.
	unmanaged int
}

// Rooms reads the nodes' own state. It fails if that of no node can be read.
func Rooms(ctx context.Context, source *nodes.Source) (*Fleet, error) {
	return load(ctx, source, false, "")
}

// WithTotals is [Rooms] with the nodes' labels, taints and total requests. Those leave out the pod whose UID is except.
func WithTotals(ctx context.Context, source *nodes.Source, except types.UID) (*Fleet, error) {
	return load(ctx, source, true, except)
}

// Of returns the fleet that agents' answers describe, with no cluster behind it.
func Of(answers []nodes.Answer) *Fleet {
	f := &Fleet{NoTotals: errors.New("only the API server knows them"), peers: func() ([]client.Peer, error) { return nil, nil }}
	for _, answer := range answers {
		n := Node{Name: answer.Node, Err: answer.Err}
		if answer.Err == nil {
			n.setStatus(&answer.Value)
		}
		f.Nodes = append(f.Nodes, n)
	}
	return f
}

func (n *Node) setStatus(status *query.Status) {
	n.Status, n.ledger, n.published, n.Err = status, status.Ledger, status.Object, nil
}

func load(ctx context.Context, source *nodes.Source, totals bool, except types.UID) (*Fleet, error) {
	if source.FallBack(); source.OnNode() {
		answers, err := source.Statuses(ctx)
		if err != nil {
			return nil, err
		}
		f := Of(answers)
		f.peers = func() ([]client.Peer, error) { return source.Asked, nil }
		return f, answers[0].Err
	}
	config, err := source.Config()
	if err != nil {
		return nil, fmt.Errorf("%w\non a node, --local reads it without an agent", err)
	}
	config.QPS, config.Timeout = -1, cmp.Or(config.Timeout, query.Timeout)
	f := &Fleet{peers: sync.OnceValues(func() ([]client.Peer, error) { return source.Peers(ctx) })}
	if f.Client, err = kube.NewClient(kube.WithProtobuf(config)); err != nil {
		return nil, err
	}

	done := output.Progress("Reading the nodes")
	defer done()
	var objects map[string]*corev1.Node
	var listing sync.WaitGroup
	listing.Go(func() { objects, f.NoTotals = readNodes(ctx, f.Client, source.Selection, totals) })
	rooms, noRooms := readRooms(ctx, f.Client, source.Selection.Nodes)
	listing.Wait()
	if err := f.choose(source.Selection, objects, rooms); err != nil {
		return nil, err
	}
	done()

	everyNode := len(source.Selection.Nodes) == 0 && source.Selection.NodeSelector == ""
	if err := f.completeFromAgents(ctx, everyNode); err != nil {
		return nil, fmt.Errorf("%w\non a node, --local reads it without an agent", errors.Join(noRooms, err))
	}
	if totals && f.NoTotals == nil {
		defer output.Progress("Adding up the pods' requests")()
		f.NoTotals = f.subtractPods(ctx, except)
	}
	return f, ctx.Err()
}

// choose fills f.Nodes. Objects is nil if the Nodes could not be read.
func (f *Fleet) choose(selection client.Selection, objects map[string]*corev1.Node, rooms map[string]Node) error {
	names := slices.Clone(selection.Nodes)
	switch selector := selection.NodeSelector; {
	case len(names) > 0:
	case selector != "" && f.NoTotals != nil:
		return f.NoTotals
	case selector != "" && len(objects) == 0:
		return fmt.Errorf("no node matches %q; see kubectl get nodes --show-labels", selector)
	case selector != "":
		names = slices.Collect(maps.Keys(objects))
	default:
		names = slices.AppendSeq(slices.Collect(maps.Keys(objects)), maps.Keys(rooms))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		n, published := rooms[name]
		if !published {
			n = Node{Name: name, Err: errors.New("it has no NodeResourceTopology")}
		}
		if n.object = objects[name]; n.object != nil && len(n.object.Status.Allocatable) > 0 {
			n.Headroom = n.object.Status.Allocatable
		}
		if published && n.object != nil && ownedByAnother(n) {
			n.room, n.Err = nil, errors.New("its object describes an earlier machine of that name")
		}
		f.Nodes = append(f.Nodes, n)
	}
	return nil
}

func ownedByAnother(n Node) bool {
	owners := n.published.OwnerReferences
	return len(owners) == 1 && owners[0].Kind == "Node" && n.object.UID != "" && owners[0].UID != n.object.UID
}

// completeFromAgents asks the agents of the nodes that have no usable room. It fails if no node's state is known then.
// Where no flag chose the nodes, those that topokeeper does not run on are left out.
func (f *Fleet) completeFromAgents(ctx context.Context, everyNode bool) error {
	lacksRoom := func(n Node) bool { return n.room == nil || n.room.Unknown() != "" }
	if len(f.Nodes) > 0 && !slices.ContainsFunc(f.Nodes, lacksRoom) {
		return nil
	}
	done := output.Progress("Looking for agents")
	peers, noPeers := f.peers()
	done()
	if everyNode {
		hasAgent := map[string]bool{}
		for _, peer := range peers {
			hasAgent[peer.Node] = true
			if i, found := f.find(peer.Node); !found {
				f.Nodes = slices.Insert(f.Nodes, i, Node{Name: peer.Node, Err: errors.New("it has no NodeResourceTopology")})
			}
		}
		all := len(f.Nodes)
		f.Nodes = slices.DeleteFunc(f.Nodes, func(n Node) bool {
			return n.room == nil && !hasAgent[n.Name] && (noPeers == nil || n.published == nil)
		})
		f.unmanaged = all - len(f.Nodes)
	}
	f.Ask(ctx, lacksRoom)
	switch f.NoAgent = nil; {
	case slices.ContainsFunc(f.Nodes, func(n Node) bool { return n.Err == nil }):
		return nil
	case len(f.Nodes) == 0:
		return needsRole(noPeers, userRole)
	case noPeers != nil:
		return fmt.Errorf("%s: %w", f.Nodes[0].Name, f.Nodes[0].Err) // It is the same for all.
	default:
		return f.Failures()
	}
}

// Failures returns one error for the nodes whose state is not known, or nil.
func (f *Fleet) Failures() error {
	var failures []error
	for _, n := range f.Nodes {
		if n.Err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", n.Name, n.Err))
		}
	}
	return errors.Join(failures...)
}

// Notes says which nodes an answer leaves out.
func (f *Fleet) Notes() []string {
	if f.unmanaged == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d of the cluster's %d nodes are left out, as topokeeper publishes nothing for them", f.unmanaged, f.unmanaged+len(f.Nodes))}
}

func (f *Fleet) find(name string) (int, bool) {
	return slices.BinarySearchFunc(f.Nodes, name, func(n Node, name string) int { return cmp.Compare(n.Name, name) })
}

// Ask fetches the status of each wanted node that has none, and says whether any agent answered.
// A node whose agent does not answer keeps its room.
func (f *Fleet) Ask(ctx context.Context, wanted func(Node) bool) (answered bool) {
	asked := map[string]bool{}
	for _, n := range f.Nodes {
		if f.Client != nil && n.Status == nil && wanted(n) {
			asked[n.Name] = true
		}
	}
	if len(asked) == 0 {
		return false
	}
	defer output.Progress("Asking the agents")()
	peers, noPeers := f.peers()
	peers = slices.DeleteFunc(slices.Clone(peers), func(peer client.Peer) bool { return !asked[peer.Node] })
	answers := map[string]nodes.Answer{}
	for _, answer := range client.Ask[query.Status](ctx, peers, query.StatusPath) {
		answers[answer.Node] = answer
	}
	for i := range f.Nodes {
		n := &f.Nodes[i]
		answer, found := answers[n.Name]
		switch {
		case !asked[n.Name]:
			continue
		case !found:
			answer.Err = cmp.Or(noPeers, errors.New("no agent is on this node"))
		case answer.Err == nil && answer.Value.Ledger == nil:
			answer.Err = errors.New("the agent has not read its node yet; try again")
		}
		switch err := needsRole(answer.Err, userRole); {
		case err == nil:
			n.setStatus(&answer.Value)
			answered = true
		case n.room != nil:
			f.NoAgent = cmp.Or(f.NoAgent, err)
		case n.published != nil:
			n.Err = fmt.Errorf("%w; and %w", n.Err, err)
		default:
			n.Err = err
		}
	}
	return answered
}

// Agent returns a node's agent, if it can be found. On a node, that is the one of the state directory.
func (f *Fleet) Agent(name string) []client.Peer {
	peers, _ := f.peers() // The caller goes without what the agent would have said.
	return slices.DeleteFunc(slices.Clone(peers), func(peer client.Peer) bool { return f.Client != nil && peer.Node != name })
}

// The roles that give the rights which these commands need.
const (
	tenantRole = "the chart's ClusterRole topokeeper-tenant gives that right, to the groups in the value tenants.groups"
	userRole   = "the Role topokeeper-user in docs/security.md gives that right, with --agent-namespace"
	viewRole   = "a ClusterRoleBinding to the ClusterRole view gives that right"
)

// needsRole adds the role to an error that names a missing right.
func needsRole(err error, role string) error {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(refusal) {
		return fmt.Errorf("%w; %s", refusal, role)
	}
	return err
}
