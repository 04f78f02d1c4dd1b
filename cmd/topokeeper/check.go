package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/manifest"
)

func init() { commands = append(commands, checkCommand) }

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Run the rules on manifests, without a cluster",
		Long: `Run the rules on manifests: files, folders, or - for standard input.

The exit status is 0 if nothing is denied, 1 if something is, and 2 if something could not be checked.`,
		Example: `  topokeeper check deploy/
  helm template ./chart | topokeeper check --kubernetes-version 1.34 -
  topokeeper check --old before.yaml after.yaml`,
	}
	options, out := policyFlags(cmd), outputFlag(cmd, "sarif")
	var checker manifest.Checker
	gates := featureGatesFlag(cmd)
	kubernetes := cmd.Flags().String("kubernetes-version", policies.LatestKubernetes, "the cluster's version, for its behavior and the gates' defaults")
	oldPaths := cmd.Flags().StringArray("old", nil, "file or folder with the objects as they are now, to judge an update; may be repeated")
	cmd.Flags().StringSliceVar(&checker.NUMAAttributes, "dra-numa-attributes", policies.DefaultNUMAAttributes(), "DRA device attributes that hold a NUMA node, in the order to try them")

	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		if len(paths) == 0 {
			return errors.New("nothing to check; name files or folders, or - for standard input")
		}
		if slices.Contains(paths, manifest.Stdin) && slices.Contains(*oldPaths, manifest.Stdin) {
			return errors.New("standard input cannot hold both the old and the new objects; put one of them in a file")
		}
		if checker.Cluster, err = policies.NewCluster(*kubernetes, strings.Join(*gates, ",")); err != nil {
			return err
		}
		for _, gate := range checker.Cluster.UnknownGates {
			cmd.PrintErrf("topokeeper: no built-in rule knows the gate %s; check its spelling\n", text.Printable(gate))
		}
		if checker.Engine, err = policies.Load(cmd.Context(), *options); err != nil {
			return err
		}
		defer checker.Engine.Close()

		var report checkReport
		var objects []manifest.Object
		var unreadOld, unread, unchecked []manifest.Problem
		checker.Old, unreadOld = manifest.Read(*oldPaths, cmd.InOrStdin())
		objects, unread = manifest.Read(paths, cmd.InOrStdin())
		report.findings, unchecked = checker.Check(cmd.Context(), objects)
		report.objects, report.problems = len(objects), slices.Concat(unreadOld, unread, unchecked)

		if out.format == "sarif" {
			err = printSARIF(cmd.OutOrStdout(), report, checker.Engine.Rules())
		} else {
			err = out.print(cmd.OutOrStdout(), report.findings, func() error { return report.print(cmd.OutOrStdout()) })
		}
		return cmp.Or(err, report.verdict())
	}
	return cmd
}

func featureGatesFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("feature-gates", nil, "the cluster's and Kueue's gates that differ from the defaults, as A=true,B=false")
}

type checkReport struct {
	objects  int
	findings []manifest.Finding
	problems []manifest.Problem
}

func (r checkReport) count(action policies.Action) (n int) {
	for _, f := range r.findings {
		if f.Action == action {
			n++
		}
	}
	return n
}

func (r checkReport) print(w io.Writer) error {
	if len(r.findings) > 0 {
		rows := [][]string{{"FILE", "OBJECT", "ACTION", "RULE", "MESSAGE"}}
		for _, f := range r.findings {
			rows = append(rows, []string{fmt.Sprintf("%s:%d", f.File, f.Line), objectOfFinding(f), string(f.Action), f.Rule, f.Message})
		}
		if err := printTable(w, rows); err != nil {
			return err
		}
	}
	summary := fmt.Sprintf("Objects: %d. Denials: %d. Warnings: %d.", r.objects, r.count(policies.Deny), r.count(policies.Warn))
	if len(r.problems) > 0 {
		summary += fmt.Sprintf(" Not checked: %d.", len(r.problems))
	}
	_, err := fmt.Fprintln(w, summary)
	return err
}

func objectOfFinding(f manifest.Finding) string {
	return strings.Join(slices.DeleteFunc([]string{f.Kind, f.Namespace, f.Name}, func(s string) bool { return s == "" }), "/")
}

// verdict puts problems first: after one, the denials that were found need not be all.
func (r checkReport) verdict() error {
	var problems []error
	for _, problem := range r.problems {
		problems = append(problems, errors.New(text.Printable(problem.Error())))
	}
	if len(problems) == 0 && r.count(policies.Deny) > 0 {
		return exitStatus(1)
	}
	return errors.Join(problems...)
}
