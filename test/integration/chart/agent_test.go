//go:build integration

package chart

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func agentPod(t *testing.T, rendered objects) corev1.PodTemplateSpec {
	t.Helper()
	return get[appsv1.DaemonSet](t, rendered, "DaemonSet/topokeeper-agent").Spec.Template
}

// access returns what the agent takes from its node and the flags that go with it, by name.
func access(pod corev1.PodSpec) map[string]string {
	got := map[string]string{}
	container := pod.Containers[0]
	for _, volume := range pod.Volumes {
		if volume.HostPath == nil {
			continue
		}
		mount := container.VolumeMounts[slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })]
		how := volume.HostPath.Path + " at " + mount.MountPath
		if !mount.ReadOnly {
			how += " writable"
		}
		if mount.MountPropagation != nil {
			how += " " + string(*mount.MountPropagation)
		}
		got[volume.Name] = how
	}
	for _, capability := range container.SecurityContext.Capabilities.Add {
		got[string(capability)] = "added"
	}
	if options := container.SecurityContext.SELinuxOptions; options != nil {
		got["SELinux"] = options.Type
	}
	for _, arg := range container.Args {
		if flag, value, _ := strings.Cut(arg, "="); strings.HasPrefix(value, "/host/") || value == "" && flag != arg || flag == "--ebpf" {
			got[flag] = value
		}
	}
	return got
}

func TestAccessToTheNode(t *testing.T) {
	defaults := map[string]string{
		"state":         "/var/lib/topokeeper at /var/lib/topokeeper writable",
		"pod-resources": "/var/lib/kubelet/pod-resources at /host/pod-resources", "--podresources-socket": "/host/pod-resources/kubelet.sock",
		"kubelet": "/var/lib/kubelet at /host/kubelet HostToContainer", "--kubelet-state-dir": "/host/kubelet",
		"nri": "/var/run/nri at /host/nri", "--nri-socket": "/host/nri/nri.sock",
		"cri": "/run/containerd at /host/cri HostToContainer", "--cri-socket": "/host/cri/containerd.sock",
		"cgroup": "/sys/fs/cgroup at /host/cgroup", "--cgroupfs": "/host/cgroup",
		"BPF": "added", "PERFMON": "added", "--ebpf": "true",
	}
	type changes = map[string]string
	k3s := changes{"cri": "/run/k3s/containerd at /host/cri HostToContainer"}
	crio := changes{"cri": "/var/run/crio at /host/cri HostToContainer", "--cri-socket": "/host/cri/crio.sock"}
	configFile := func(dir, file string) changes {
		return changes{"kubelet-config": dir + " at /host/kubelet-config HostToContainer", "--kubelet-config-file": "/host/kubelet-config/" + file}
	}
	dropIns := func(dir string) changes {
		return changes{"kubelet-drop-ins": dir + " at /host/kubelet-drop-ins HostToContainer", "--kubelet-config-dir": "/host/kubelet-drop-ins"}
	}
	caFile := func(dir, file string) changes {
		return changes{"kubelet-ca": dir + " at /host/kubelet-ca HostToContainer", "--kubelet-ca-file": "/host/kubelet-ca/" + file}
	}
	join := func(parts ...changes) changes {
		all := changes{}
		for _, part := range parts {
			maps.Copy(all, part)
		}
		return all
	}
	for values, tc := range map[string]struct {
		gone    []string
		changed changes
	}{
		"{}":                         {},
		"nri: {enabled: false}":      {[]string{"nri"}, changes{"--nri-socket": ""}},
		"cri: {enabled: false}":      {[]string{"cri"}, changes{"--cri-socket": ""}},
		"ebpf: {enabled: false}":     {[]string{"BPF", "PERFMON"}, changes{"--ebpf": "false"}},
		"kubelet: {mountDir: false}": {[]string{"kubelet"}, changes{"--kubelet-state-dir": ""}},
		"{nri: {enabled: false}, cri: {enabled: false}}": {
			[]string{"nri", "cri", "cgroup", "--cgroupfs", "BPF", "PERFMON"},
			changes{"--nri-socket": "", "--cri-socket": "", "--ebpf": "false"},
		},
		"platform: k3s":  {changed: k3s},
		"platform: rke2": {changed: k3s},
		"platform: crio": {changed: crio},
		"{platform: k3s, cri: {socket: /opt/run/c.sock}}": {
			changed: changes{"cri": "/opt/run at /host/cri HostToContainer", "--cri-socket": "/host/cri/c.sock"},
		},
		"kubelet: {dir: /data/kubelet/}": {changed: changes{
			"kubelet":       "/data/kubelet/ at /host/kubelet HostToContainer",
			"pod-resources": "/data/kubelet/pod-resources at /host/pod-resources",
			// The kubelet keeps this one where it always is.
			"device-plugins": "/var/lib/kubelet/device-plugins at /host/device-plugins HostToContainer", "--device-plugins-dir": "/host/device-plugins",
		}},
		"platform: eks":          {changed: join(configFile("/etc/kubernetes/kubelet", "config.json"), dropIns("/etc/kubernetes/kubelet/config.json.d"))},
		"platform: bottlerocket": {changed: join(configFile("/etc/kubernetes/kubelet", "config"), changes{"SELinux": "spc_t"})},
		"platform: gke":          {changed: configFile("/home/kubernetes", "kubelet-config.yaml")},
		"platform: aks":          {changed: join(configFile("/etc/default", "kubeletconfig.json"), caFile("/etc/kubernetes/certs", "kubeletserver.crt"))},
		"platform: talos":        {changed: configFile("/etc/kubernetes", "kubelet.yaml")},
		"platform: openshift":    {changed: join(crio, configFile("/etc/kubernetes", "kubelet.conf"), dropIns("/etc/openshift/kubelet.conf.d"), changes{"SELinux": "spc_t"})},
		"{platform: eks, kubelet: {configFile: /opt/k/main.yaml, configDir: /opt/k.d, caFile: /opt/pki/ca.pem}}": {
			changed: join(configFile("/opt/k", "main.yaml"), dropIns("/opt/k.d"), caFile("/opt/pki", "ca.pem")),
		},
	} {
		t.Run(values, func(t *testing.T) {
			want := maps.Clone(defaults)
			maps.Copy(want, tc.changed)
			maps.DeleteFunc(want, func(key, _ string) bool { return slices.Contains(tc.gone, key) })
			if diff := cmp.Diff(want, access(agentPod(t, render(t, values)).Spec)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestNoPodIsPrivileged(t *testing.T) {
	rendered := render(t, everything)
	for name, pod := range map[string]corev1.PodSpec{
		"agent":   agentPod(t, rendered).Spec,
		"webhook": get[appsv1.Deployment](t, rendered, "Deployment/topokeeper-webhook").Spec.Template.Spec,
		"guard":   guardPod(t, rendered),
		"cleanup": get[batchv1.Job](t, rendered, "Job/topokeeper-cleanup").Spec.Template.Spec,
	} {
		want := &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
		if name == "agent" {
			want.RunAsNonRoot, want.RunAsUser, want.RunAsGroup = nil, new(int64(0)), new(int64(0))
			want.Capabilities.Add = []corev1.Capability{"BPF", "PERFMON"}
		}
		if diff := cmp.Diff(want, pod.Containers[0].SecurityContext); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if pod.HostNetwork || pod.HostPID || pod.HostIPC {
			t.Errorf("%s shares a namespace with the node", name)
		}
	}
}

func TestSecurityPageGivesEveryPrivilege(t *testing.T) {
	page, err := os.ReadFile("../../../docs/security.md")
	if err != nil {
		t.Fatal(err)
	}
	rendered := render(t, everything+"kubelet: {viaProxy: true}\nconfig: {onDeny: evict}")
	pod := agentPod(t, rendered).Spec
	var rows []string
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			rows = append(rows, regexp.QuoteMeta("| `"+volume.HostPath.Path+"` |"))
		}
	}
	for _, capability := range pod.Containers[0].SecurityContext.Capabilities.Add {
		rows = append(rows, regexp.QuoteMeta("| `"+string(capability)+"` |"))
	}
	for _, component := range []string{"agent", "webhook", "guard", "cleanup", "tenant"} {
		for _, rule := range get[rbacv1.ClusterRole](t, rendered, "ClusterRole/topokeeper-"+component).Rules {
			for _, resource := range rule.Resources {
				rows = append(rows, `\| `+component+" \\| [^|]*`"+resource+"`[^|]* \\| "+strings.Join(rule.Verbs, ", ")+` \|`)
			}
		}
	}
	for _, row := range rows {
		if !regexp.MustCompile("\n" + row).Match(page) {
			t.Errorf("docs/security.md has no row that starts %s", row)
		}
	}
}

func TestAnAgentThatDoesNotPublishCannot(t *testing.T) {
	rendered := render(t, "publish: false")
	if args := agentPod(t, rendered).Spec.Containers[0].Args; !slices.Contains(args, "--no-publish") {
		t.Errorf("no --no-publish in %q", args)
	}
	for _, rule := range get[rbacv1.ClusterRole](t, rendered, "ClusterRole/topokeeper-agent").Rules {
		if slices.Contains(rule.Resources, "noderesourcetopologies") {
			t.Errorf("the agent may %v", rule)
		}
	}
}

func TestUpgradesSurge(t *testing.T) {
	for values, want := range map[string]string{
		"{}":                           "surge 1, unavailable 0",
		"agent: {maxUnavailable: 10%}": "surge 10%, unavailable 0",
		"agent: {surge: null}":         "surge 1, unavailable 0",
		"agent: {surge: false}":        "surge 0, unavailable 1",
	} {
		update := get[appsv1.DaemonSet](t, render(t, values), "DaemonSet/topokeeper-agent").Spec.UpdateStrategy.RollingUpdate
		if got := "surge " + update.MaxSurge.String() + ", unavailable " + update.MaxUnavailable.String(); got != want {
			t.Errorf("%s gives %s, want %s", values, got, want)
		}
	}
}

func TestTheAgentMayEvictOnlyIfItIsToldTo(t *testing.T) {
	for values, want := range map[string]bool{
		"{}": false,
		"config: {onDeny: retry, rules: {a: {action: deny}, b: {onDeny: retry}, c: null}}": false,
		"config: {onDeny: evict}":                                      true,
		"config: {rules: {a: {action: deny}, b: {onDeny: evict}}}":     true,
		"{existingConfig: {name: mine}, agent: {allowEviction: true}}": true,
	} {
		if got := verbs(t, render(t, values), "agent", "pods/eviction"); slices.Equal(got, []string{"create"}) != want {
			t.Errorf("with %s the agent may %v", values, got)
		}
	}
}

func TestOurPodsStartWithoutTheRequiredPlugin(t *testing.T) {
	rendered := render(t, "{nri: {tolerationAnnotation: example.com/tolerate}, agent: {podAnnotations: {team: numa}}}")
	if diff := cmp.Diff(map[string]string{"example.com/tolerate": "true", "team": "numa"}, agentPod(t, rendered).Annotations); diff != "" {
		t.Errorf("agent (-want +got):\n%s", diff)
	}
	cleanup := get[batchv1.Job](t, rendered, "Job/topokeeper-cleanup").Spec.Template
	if diff := cmp.Diff(map[string]string{"example.com/tolerate": "true"}, cleanup.Annotations); diff != "" {
		t.Errorf("cleanup (-want +got):\n%s", diff)
	}
}

func TestTheLongestReleaseNameFits(t *testing.T) {
	for key := range renderAs(t, strings.Repeat("r", 53), everything) {
		if kind, name, _ := strings.Cut(key, "/"); kind != "CustomResourceDefinition" && validation.IsDNS1035Label(name) != nil {
			t.Errorf("%s: %v", key, validation.IsDNS1035Label(name))
		}
	}
}
