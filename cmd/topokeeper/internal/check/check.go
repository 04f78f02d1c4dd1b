// Package check is the command that runs the rules on manifests.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/policy"
	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/manifest"
)

// Options holds the command's flags.
type Options struct {
	Kubernetes, Kueue string
	Gates             []string
	// Old are the paths of the objects as they are now.
	Old            []string
	NUMAAttributes []string
	FailOn         string
	Format         *output.Format
	Rules          *policy.Loader
	// Version is topokeeper's own, which SARIF records.
	Version string
}

// Run checks the manifests at paths and prints the findings.
func (o *Options) Run(cmd *cobra.Command, paths []string) (err error) {
	if err := o.validate(paths); err != nil {
		return err
	}
	checker := manifest.Checker{NUMAAttributes: o.NUMAAttributes}
	if checker.Cluster, err = objects.NewClusterWithKueue(o.Kubernetes, o.Kueue, strings.Join(o.Gates, ",")); err != nil {
		return err
	}
	for _, gate := range checker.Cluster.UnknownGates {
		cmd.PrintErrf("topokeeper: no built-in rule knows the gate %s; check its spelling\n", text.Printable(gate))
	}
	if checker.Engine, err = o.Rules.Load(cmd); err != nil {
		return err
	}
	defer checker.Engine.Close()

	// A List in YAML is parsed whole, into up to twenty times its size. The default would let garbage double that.
	usual := debug.SetGCPercent(30)
	old, unreadOld := manifest.ReadCompact(o.Old, cmd.InOrStdin())
	all, unread := manifest.ReadCompact(paths, cmd.InOrStdin())
	debug.SetGCPercent(usual)

	checker.Old = old
	findings, unchecked := checker.Check(cmd.Context(), all)
	result, w := report{len(all), findings, slices.Concat(unreadOld, unread, unchecked)}, cmd.OutOrStdout()
	if o.Format.Name == "sarif" {
		err = printSARIF(w, result, checker.Engine.Rules(), o.Version)
	} else {
		err = o.Format.Print(w, findings, func() error { return result.print(w, o.Format) })
	}
	return cmp.Or(err, result.verdict(policies.Action(o.FailOn)))
}

func (o *Options) validate(paths []string) error {
	switch failOn := policies.Action(o.FailOn); {
	case len(paths) == 0:
		return errors.New("nothing to check; name files or folders, or - for standard input")
	case slices.Contains(paths, manifest.Stdin) && slices.Contains(o.Old, manifest.Stdin):
		return errors.New("standard input cannot hold both the old and the new objects; put one of them in a file")
	case failOn != policies.Deny && failOn != policies.Warn:
		return fmt.Errorf("--fail-on %q: use deny or warn", o.FailOn)
	}
	return nil
}
