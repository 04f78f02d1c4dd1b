package main

import (
	"cmp"
	"errors"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/plugin"
	"github.com/topokeeper/topokeeper/policies"
)

// sourceFlags adds the flags that say where a node's sources are.
func sourceFlags(cmd *cobra.Command) *plugin.Options {
	host, _ := os.Hostname() // The kubelet's default for a node's name.
	o := &plugin.Options{Node: cmp.Or(os.Getenv("NODE_NAME"), strings.ToLower(host)), Version: version()}
	if address := os.Getenv("NODE_ADDRESS"); address != "" {
		o.KubeletConfigURI = "https://" + net.JoinHostPort(address, "10250") + "/configz"
	}
	flags := cmd.Flags()
	socket := func(path *string, name, value, usage string) {
		*path = value
		flags.Var((*socketPath)(path), name, usage)
	}
	socket(&o.PodResourcesSocket, "podresources-socket", "/var/lib/kubelet/pod-resources/kubelet.sock", "the kubelet's podresources socket")
	socket(&o.NRISocket, "nri-socket", "/var/run/nri/nri.sock", `the runtime's NRI socket; "" turns admission off`)
	socket(&o.CRISocket, "cri-socket", "/run/containerd/containerd.sock", `the runtime's CRI socket; "" turns it off`)
	flags.StringVar(&o.KubeletDir, "kubelet-state-dir", "/var/lib/kubelet", `the kubelet's directory, for its checkpoints, certificate and config.yaml; "" turns it off`)
	flags.StringVar(&o.KubeletConfigURI, "kubelet-config-uri", o.KubeletConfigURI,
		"https:// URL of the kubelet's configz, or file:// path of its configuration or drop-ins (default https://$NODE_ADDRESS:10250/configz)")
	flags.StringVar(&o.KubeletConfigFile, "kubelet-config-file", "", "the kubelet's configuration file, read if configz fails (default: config.yaml in --kubelet-state-dir)")
	flags.StringVar(&o.KubeletConfigDir, "kubelet-config-dir", "", "the kubelet's directory of drop-ins, merged over its configuration file")
	flags.StringVar(&o.KubeletCAFile, "kubelet-ca-file", "", "file of further authorities for the kubelet's serving certificate")
	flags.BoolVar(&o.KubeletConfigViaProxy, "kubelet-config-via-proxy", false, "read configz through the API server, which needs get on nodes/proxy")
	flags.StringVar(&o.DevicePluginsDir, "device-plugins-dir", "",
		"directory of the kubelet's device checkpoint (default: device-plugins in --kubelet-state-dir, or else in /var/lib/kubelet)")
	flags.Var((*zoneNames)(&o.KernelZoneNames), "zone-names", "number the zones by position, as scheduler-plugins needs, or by the kernel's IDs: position or kernel")
	flags.StringVar(&o.TokenFile, "api-auth-token-file", "", "file with the token for configz (default: the cluster credentials)")
	flags.StringVar(&o.Sysfs, "sysfs", "/sys", "the host's sysfs")
	flags.StringVar(&o.Cgroupfs, "cgroupfs", "/sys/fs/cgroup", "the host's cgroup file system")
	flags.BoolVar(&o.EBPF, "ebpf", true, "count CPU time and migrations by zone with eBPF")
	flags.StringSliceVar(&o.NUMAAttributes, "dra-numa-attributes", policies.DefaultNUMAAttributes(), "DRA device attributes that hold a NUMA node, in the order to try them")
	return o
}

// zoneNames is true for the kernel's IDs.
type zoneNames bool

func (*zoneNames) Type() string { return "string" }

func (z *zoneNames) String() string {
	if *z {
		return "kernel"
	}
	return "position"
}

func (z *zoneNames) Set(value string) error {
	if *z = value == "kernel"; z.String() != value {
		return errors.New("use position or kernel")
	}
	return nil
}

// socketPath also takes the unix:// form that the kubelet and crictl use.
type socketPath string

func (s *socketPath) String() string { return string(*s) }
func (s *socketPath) Type() string   { return "path" }

func (s *socketPath) Set(value string) error {
	*s = socketPath(strings.TrimPrefix(value, "unix://"))
	return nil
}
