package main

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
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

// acceptNFD returns the arguments that follow the program's name. It turns nfd-topology-updater's
// command line, which has no subcommand and gives long flags one dash, into the agent's.
func acceptNFD(args []string) []string {
	program, args := filepath.Base(args[0]), slices.Clone(args[1:])
	agent, _, err := rootCommand().Find([]string{"agent"})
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
		named := slices.ContainsFunc(rootCommand().Commands(), func(c *cobra.Command) bool { return slices.Contains(args, c.Name()) })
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

// nfdFlags adds the flags of nfd-topology-updater that have no twin. Call the result once they are parsed.
func nfdFlags(cmd *cobra.Command, o *plugin.Options, d *deciding) (apply func()) {
	flags := cmd.Flags()
	port := flags.Int("port", 0, "short for --listen=:PORT")
	fingerprint := flags.Bool("pods-fingerprint", true, "publish the pods' fingerprint")
	namespace := flags.String("watch-namespace", "*", "charge only the pods of this namespace")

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

	return func() {
		if flags.Changed("port") {
			d.listen = ":" + strconv.Itoa(*port)
		}
		if o.NoFingerprint = !*fingerprint; *namespace != "*" {
			o.OnlyNamespace = *namespace
		}
		for name, path := range nfdDefaults {
			if _, err := os.Stat(path); err == nil && !flags.Changed(name) {
				cobra.CheckErr(flags.Set(name, path))
			}
		}
	}
}
