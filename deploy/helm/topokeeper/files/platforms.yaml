# What each value of `platform` changes. The user's own values come first.
containerd: {}
k3s:
  criSocket: /run/k3s/containerd/containerd.sock
rke2:
  criSocket: /run/k3s/containerd/containerd.sock
crio:
  criSocket: /var/run/crio/crio.sock
eks:
  configFile: /etc/kubernetes/kubelet/config.json
  configDir: /etc/kubernetes/kubelet/config.json.d
bottlerocket:
  configFile: /etc/kubernetes/kubelet/config
  seLinuxOptions: {type: spc_t}
gke:
  configFile: /home/kubernetes/kubelet-config.yaml
aks:
  configFile: /etc/default/kubeletconfig.json
  caFile: /etc/kubernetes/certs/kubeletserver.crt
talos:
  configFile: /etc/kubernetes/kubelet.yaml
openshift:
  criSocket: /var/run/crio/crio.sock
  configFile: /etc/kubernetes/kubelet.conf
  configDir: /etc/openshift/kubelet.conf.d
  seLinuxOptions: {type: spc_t}
