package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
)

// Eval holds the flags of `policy eval`.
type Eval struct {
	Loader *Loader
	Format *output.Format
	Source *nodes.Source
	// Namespace returns the namespace to look in, or "" for all.
	Namespace func() string
	Running   bool
	InputFile string
	ShowInput bool
	Rules     []string
}

// verdict is what the rules say of one input.
type verdict struct {
	Node      string `json:"node,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	input.Result
}

// Run judges the chosen inputs, or prints them. The argument, if any, is POD or POD/CONTAINER.
func (e *Eval) Run(cmd *cobra.Command, args []string) error {
	if (e.InputFile != "") == (e.Running || e.ShowInput) || e.InputFile != "" && len(args) > 0 {
		return errors.New("choose what to judge: either --running, with a pod if you like, or --input FILE")
	}
	var inputs []*input.Input
	var unanswered, err error
	if e.InputFile != "" {
		inputs, err = readInput(e.InputFile, cmd.InOrStdin())
	} else {
		inputs, unanswered, err = e.running(cmd.Context(), strings.Join(args, ""))
	}
	if err != nil {
		return errors.Join(unanswered, err)
	}
	if e.ShowInput {
		return errors.Join(unanswered, e.show(cmd.OutOrStdout(), inputs))
	}
	engine, err := e.Loader.Load(cmd)
	if err != nil {
		return err
	}
	rules, err := e.choose(engine.Rules())
	if err != nil {
		return err
	}
	verdicts, done := []verdict{}, output.Progress("Judging")
	for _, in := range inputs {
		v := verdict{Result: e.judge(cmd.Context(), engine, rules, in)}
		if in.Node != nil {
			v.Node = in.Node.Name
		}
		if in.Pod != nil {
			v.Namespace, v.Pod = in.Pod.Namespace, in.Pod.Name
		}
		if in.Container != nil {
			v.Container = in.Container.Name
		}
		verdicts = append(verdicts, v)
	}
	done()
	err = e.Format.Print(cmd.OutOrStdout(), verdicts, func() error { return e.print(cmd, verdicts) })
	if err := errors.Join(err, unanswered, context.Cause(cmd.Context())); err != nil {
		return err
	}
	if slices.ContainsFunc(verdicts, func(v verdict) bool { return v.Action == input.Deny }) {
		return output.ExitStatus(1)
	}
	return nil
}

// ask returns what runs on each chosen node.
func (e *Eval) ask(ctx context.Context) ([]client.Answer[ruleinput.Running], error) {
	if e.Source.FallBack(); e.Source.Local {
		status, err := e.Source.Probe(ctx)
		if err != nil {
			return nil, err
		}
		if fault := status.Fault(query.SourceCRI); fault != "" {
			return nil, fmt.Errorf("cannot list this machine's containers: %s", fault)
		}
		e.Loader.Options.Namespace = AgentsNamespace(e.Source.Agents, nil)
		return []client.Answer[ruleinput.Running]{{Value: *status.Running}}, nil
	}
	defer output.Progress("Asking the agents")()
	peers, err := e.Source.Peers(ctx)
	if err != nil {
		return nil, err
	}
	e.Loader.Options.Namespace = AgentsNamespace(e.Source.Agents, peers)
	return client.Ask[ruleinput.Running](ctx, peers, ruleinput.RunningPath), nil
}

// running returns the inputs of the running containers that match the namespace and the name.
func (e *Eval) running(ctx context.Context, name string) (inputs []*input.Input, unanswered, err error) {
	answers, err := e.ask(ctx)
	if err != nil {
		return nil, nil, err
	}
	namespace := e.Namespace()
	pod, container, _ := strings.Cut(name, "/")
	for _, answer := range answers {
		if answer.Err != nil {
			unanswered = errors.Join(unanswered, fmt.Errorf("%s: %w", answer.Node, answer.Err))
		}
		for _, in := range answer.Value.Inputs() {
			if cmp.Or(namespace, in.Pod.Namespace) == in.Pod.Namespace && cmp.Or(pod, in.Pod.Name) == in.Pod.Name && cmp.Or(container, in.Container.Name) == in.Container.Name {
				inputs = append(inputs, in)
			}
		}
	}
	if len(inputs) == 0 && name != "" {
		err = fmt.Errorf("no running container matches %q; give POD or POD/CONTAINER, and its namespace with -n", name)
	}
	return inputs, unanswered, err
}

// AgentsNamespace returns the namespace that the agents run in, which their rules exempt by default.
func AgentsNamespace(agents *nodes.Agents, peers []client.Peer) string {
	namespace := agents.Selection.Namespace
	for _, peer := range peers {
		namespace = cmp.Or(namespace, peer.Namespace)
	}
	return cmp.Or(namespace, os.Getenv("KUBERNETES_NAMESPACE"))
}

// show prints the inputs as the point node has them, as JSON unless YAML is asked for. JSON is a Rego value too.
func (e *Eval) show(w io.Writer, inputs []*input.Input) error {
	for _, in := range inputs {
		in.At = input.AtNode
		if e.Format.Name == "yaml" {
			fmt.Fprintln(w, "---")
		}
		if err := e.Format.Print(w, in, func() error { return output.JSON(w, in, "  ") }); err != nil {
			return err
		}
	}
	return nil
}

// choose returns the rules that --rule names, or else the user's own, or with none of those the built-in ones.
func (e *Eval) choose(all []policies.Rule) (map[string]policies.Rule, error) {
	hasOwn := slices.ContainsFunc(all, func(rule policies.Rule) bool { return rule.Source != "builtin" })
	chosen := map[string]policies.Rule{}
	for _, rule := range all {
		if slices.Contains(e.Rules, rule.ID) || len(e.Rules) == 0 && (rule.Source != "builtin") == hasOwn {
			chosen[rule.ID] = rule
		}
	}
	for _, id := range e.Rules {
		if _, found := chosen[id]; !found {
			return nil, fmt.Errorf("--rule: unknown rule %q; `topokeeper policy list` shows them all", id)
		}
	}
	return chosen, nil
}

// judge takes a running container as if it were created again, and audits it by the rules that do not run at creation.
func (e *Eval) judge(ctx context.Context, engine *policies.Engine, rules map[string]policies.Rule, in *input.Input) input.Result {
	if e.InputFile != "" {
		return engine.Judge(ctx, policies.Request{Input: in, Trial: true, Only: func(id string) bool { return rules[id].ID != "" }}).Result
	}
	atNode := func(id string) bool {
		action, declared := rules[id].At[input.AtNode]
		return declared && (action != input.Off || rules[id].Scoped)
	}
	container := *in.Container
	container.Locality = nil
	created := &input.Input{At: input.AtNode, Node: in.Node, Pod: in.Pod, Container: &container}
	result := engine.Judge(ctx, policies.Request{Input: created, Trial: true, Only: atNode}).Result
	audit := engine.Judge(ctx, policies.Request{Input: in, Trial: true, Only: func(id string) bool { return rules[id].ID != "" && !atNode(id) }}).Result
	result.Findings, result.Void = append(result.Findings, audit.Findings...), append(result.Void, audit.Void...)
	result.SetAction()
	return result
}

func (e *Eval) print(cmd *cobra.Command, verdicts []verdict) error {
	rows := [][]string{{"NODE", "NAMESPACE", "POD", "CONTAINER", "ACTION", "RULE", "MESSAGE"}}
	counts := map[input.Action]int{}
	for _, v := range verdicts {
		counts[v.Action]++
		add := func(action, rule, message string) {
			rows = append(rows, []string{cmp.Or(v.Node, "-"), cmp.Or(v.Namespace, "-"), cmp.Or(v.Pod, "-"), cmp.Or(v.Container, "-"), action, rule, message})
		}
		for _, f := range v.Findings {
			add(string(f.Action), f.Rule, Message(f))
		}
		for _, void := range v.Void {
			add("void", void.Rule, void.Reason)
		}
	}
	if len(rows) > 1 {
		if err := e.Format.Table(cmd.OutOrStdout(), rows); err != nil {
			return err
		}
	}
	cmd.PrintErrf("%d judged: %d deny, %d warn, %d dryrun, %d allow.\n", len(verdicts), counts[input.Deny], counts[input.Warn], counts[input.DryRun], counts[input.Allow])
	return nil
}

// Message returns a finding's message, with the reason of its exception if it has one.
func Message(f input.Finding) string {
	if f.Exception != "" {
		return f.Message + " (exception: " + f.Exception + ")"
	}
	return f.Message
}
