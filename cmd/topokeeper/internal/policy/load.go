// Package policy has the commands that list, test, try and follow rules, and the flags with which other commands load a set.
package policy

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
)

// Loader holds the flags that choose a set of rules.
type Loader struct {
	Options policies.Options
	strict  bool
}

// Flags adds them to cmd.
func Flags(cmd *cobra.Command) *Loader {
	l := &Loader{}
	flags := cmd.Flags()
	flags.StringVar(&l.Options.ConfigFile, "config", "", "file with exclude-lists and the rules' actions")
	flags.StringVar(&l.Options.PolicyDir, "policy-dir", "", "folder of Rego rules and their data")
	flags.StringVar(&l.Options.OPAConfig, "opa-config", "", "OPA configuration file, for bundles, status and decision logs")
	flags.BoolVar(&l.strict, "strict", false, "fail on a warning about the rules or the config")
	return l
}

// Load compiles the set and prints its warnings to standard error. With --strict they are its error.
func (l *Loader) Load(cmd *cobra.Command) (*policies.Engine, error) {
	engine, err := policies.Load(cmd.Context(), l.Options)
	if err != nil {
		return nil, err
	}
	warnings := engine.Warnings()
	if l.strict && len(warnings) > 0 {
		return nil, errors.New(strings.Join(warnings, "\n"))
	}
	for _, warning := range warnings {
		cmd.PrintErrln("topokeeper: warning:", text.Printable(warning))
	}
	return engine, nil
}
