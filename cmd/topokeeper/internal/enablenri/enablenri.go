// Package enablenri is the command that shows or makes the change that turns NRI on in containerd.
package enablenri

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/containerd"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/text"
)

// Options holds the command's flags.
type Options struct {
	Write  bool
	Format *output.Format
}

// fileChange is what enable-nri does to one file.
type fileChange struct {
	Path    string `json:"path"`
	Diff    string `json:"diff"`
	Written bool   `json:"written"`
	Backup  string `json:"backup,omitempty"`
}

// Run takes the configuration file as its one optional argument.
func (o *Options) Run(cmd *cobra.Command, args []string) error {
	path := containerd.DefaultConfig
	if len(args) == 1 {
		path = args[0]
	}
	changes, err := containerd.EnableNRI(path)
	if err != nil {
		return err
	}
	report := []fileChange{}
	for _, change := range changes {
		_, patch, _ := strings.Cut(string(diff.Diff(change.Path, change.Old, change.Path, change.New)), "\n")
		file := fileChange{Path: change.Path, Diff: patch}
		if o.Write && err == nil {
			// A backup beside an imported file could match the pattern that imports it.
			if file.Backup, err = change.Write(filepath.Dir(path)); err != nil {
				err = fmt.Errorf("%s is unchanged: %w; its directory must be writable, so try as root", change.Path, err)
			}
			file.Written = err == nil
		}
		report = append(report, file)
	}
	err = errors.Join(err, o.Format.Print(cmd.OutOrStdout(), report, func() error { return printChanges(cmd, report) }))
	switch {
	case err != nil:
	case len(changes) == 0:
		cmd.PrintErrf("NRI is already on in %s.\n", text.Printable(path))
	case o.Write:
		cmd.PrintErrln("Restart containerd for this to take effect.")
	default:
		cmd.PrintErrln("Nothing was changed. Run again with --write to make this change.")
	}
	return err
}

func printChanges(cmd *cobra.Command, report []fileChange) error {
	for _, file := range report {
		// Valid TOML holds no control characters but tabs and line endings, which patch needs as they are.
		if _, err := io.WriteString(cmd.OutOrStdout(), file.Diff); err != nil {
			return err
		}
		if file.Backup != "" {
			cmd.PrintErrf("Wrote %s; its old content is in %s.\n", text.Printable(file.Path), text.Printable(file.Backup))
		} else if file.Written {
			cmd.PrintErrf("Created %s.\n", text.Printable(file.Path))
		}
	}
	return nil
}
