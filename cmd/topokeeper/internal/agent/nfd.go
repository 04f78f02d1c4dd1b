// Package agent is the command that runs the node agent, also in place of nfd-topology-updater.
package agent

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/topokeeper/topokeeper/plugin"
)

// Where nfd-topology-updater's image looks by default, for a DaemonSet in which only the image was changed.
var nfdDefaults = map[string]string{
	"config":              "/etc/kubernetes/node-feature-discovery/nfd-topology-updater.conf",
	"podresources-socket": "/host-var/lib/kubelet/pod-resources/kubelet.sock",
	"kubelet-state-dir":   "/host-var/lib/kubelet",
	"sysfs":               "/host-sys",
}

// TranslateNFD returns the arguments that follow the program's name. It turns nfd-topology-updater's
// command line, which has no subcommand and gives long flags one dash, into the agent's.
func TranslateNFD(root *cobra.Command, args []string) []string {
	program, args := filepath.Base(args[0]), slices.Clone(args[1:])
	agent, _, err := root.Find([]string{"agent"})
	if err != nil {
		return args
	}
	agentFlag := func(arg string) (takesValue, ok bool) {
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		f := agent.Flags().Lookup(name)
		return f != nil && !hasValue && f.NoOptDefVal == "", f != nil && strings.HasPrefix(arg, "-")
	}
	if slices.Equal(args, []string{"-version"}) || slices.Equal(args, []string{"--version"}) {
		return []string{"version"}
	}
	if len(args) == 0 || args[0] != "agent" {
		// kubectl's users put flags before the subcommand, so a line with one is left alone.
		named := slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return slices.Contains(args, c.Name()) })
		_, isFlag := agentFlag(strings.Join(args[:min(len(args), 1)], ""))
		if program != "nfd-topology-updater" && (named || !isFlag) {
			return args
		}
		args = slices.Insert(args, 0, "agent")
	}
	for i := 1; i < len(args); i++ {
		if takesValue, ok := agentFlag(args[i]); ok {
			args[i] = "--" + strings.TrimLeft(args[i], "-")
			if takesValue {
				i++
			}
		}
	}
	return args
}

// NFD holds the flags of nfd-topology-updater that the agent has under no name of its own.
type NFD struct {
	flags       *pflag.FlagSet
	port        int
	fingerprint bool
	namespace   string
}

// NFDFlags adds those flags to the agent's.
func NFDFlags(flags *pflag.FlagSet) *NFD {
	n := &NFD{flags: flags}
	flags.IntVar(&n.port, "port", 0, "short for --listen=:PORT")
	flags.BoolVar(&n.fingerprint, "pods-fingerprint", true, "publish the pods' fingerprint")
	flags.StringVar(&n.namespace, "watch-namespace", "*", "charge only the pods of this namespace")

	// klog's flags are accepted, and have no effect.
	ignored := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(ignored)
	ignored.VisitAll(func(f *flag.Flag) {
		flags.String(f.Name, "", "")
		twin := flags.Lookup(f.Name)
		if twin.Hidden = true; f.DefValue == "true" || f.DefValue == "false" {
			twin.NoOptDefVal = "true"
		}
	})
	return n
}

// apply turns the parsed flags into the agent's own settings.
func (n *NFD) apply(o *plugin.Options) (err error) {
	if o.NoFingerprint = !n.fingerprint; n.namespace != "*" {
		o.OnlyNamespace = n.namespace
	}
	if n.flags.Changed("port") {
		err = n.flags.Set("listen", ":"+strconv.Itoa(n.port))
	}
	for name, path := range nfdDefaults {
		if _, missing := os.Stat(path); missing == nil && !n.flags.Changed(name) {
			err = errors.Join(err, n.flags.Set(name, path))
		}
	}
	return err
}
