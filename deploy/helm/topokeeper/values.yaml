image:
  # `make image` builds this one. On a real cluster, push it and name your copy here.
  repository: localhost/topokeeper
  tag: dev
  # sha256:..., used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# containerd, k3s, rke2, crio, eks, bottlerocket, gke, aks, talos or openshift.
# It chooses the defaults of cri.socket, the kubelet's files and agent.seLinuxOptions: see files/platforms.yaml.
platform: containerd

crd:
  # Install the NodeResourceTopology CRD, unless something else already has. Uninstalling keeps it.
  install: true

# false computes each node's object and writes none, so that another exporter can stay in charge.
publish: true

# position names the zones node-0, node-1 and so on, as scheduler-plugins needs. kernel names them by the kernel's IDs,
# as KAI Scheduler needs where those have gaps.
zoneNames: position

# The --config of the agent, the webhook and the guard. Changes apply without a restart.
config: {}
#  excludeList: {"*": [example.com/fpga]}
#  rules: {cpus-span-zones: {action: deny}}

# File names and their Rego. Changes apply without a restart.
policies: {}

# ConfigMaps of your own, in the release's namespace, in place of the two values above.
existingConfig:
  name: ""
  key: config.yaml
existingPolicies:
  name: ""

# OPA's own configuration, for bundles and decision-log sinks. It is kept in a Secret, as it can hold credentials.
opaConfig: {}
existingOPAConfig:
  name: ""
  key: opa.yaml

# Empty leaves each at the program's default.
policyTimeout: ""
decisionLog:
  size: ""
  age: ""

kubelet:
  # The kubelet's --root-dir on the node.
  dir: /var/lib/kubelet
  # Mount all of it, read-only, for the kubelet's checkpoints, certificate and config.yaml.
  # It also holds every pod's secrets. With false, only its pod-resources directory is mounted.
  mountDir: true
  # Where to read the kubelet's configuration. Empty means its configz endpoint.
  configURI: ""
  # The kubelet's --config and --config-dir on the node, which are read where configz cannot be, as before 1.33.
  # Empty means the platform's, or else config.yaml in dir. The file's whole directory is mounted, read-only.
  configFile: ""
  configDir: ""
  # A file on the node with the CA of the kubelet's serving certificate. Empty means the platform's, if it has one.
  caFile: ""
  # Read configz through the API server. It grants nodes/proxy, with which the agent's token can run commands in any pod.
  viaProxy: false
  # Where the kubelet keeps its device checkpoint. That does not follow --root-dir.
  devicePluginsDir: /var/lib/kubelet/device-plugins

nri:
  # Checks containers before they are created.
  enabled: true
  socket: /var/run/nri/nri.sock
  # The runtime's tolerate_missing_plugins_annotation. It lets our own pods start while the agent is a required plugin.
  tolerationAnnotation: tolerate-missing-nri-plugins.noderesource.dev

cri:
  # Lists containers, also where NRI is off.
  enabled: true
  # Empty means the platform's.
  socket: ""

ebpf:
  # Counts CPU time and migrations by zone. It adds the capabilities BPF and PERFMON, and needs NRI or CRI.
  enabled: true

agent:
  # The node's directory for the decision log and the last good policies. It outlives the pod and the release.
  stateDir: /var/lib/topokeeper
  resources:
    # No CPU limit: a throttled agent would delay every container start.
    requests: {cpu: 50m, memory: 80Mi}
    limits: {memory: 256Mi}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}
  # In an upgrade, start a node's new agent before its old one leaves, so that no container starts unchecked.
  # On a full node, the extra pod can preempt others.
  surge: true
  # How many nodes are upgraded at a time. Without surge, they have no agent meanwhile.
  maxUnavailable: 1
  # The right to evict pods comes with `onDeny: evict` in config. Set this where that is in existingConfig instead.
  allowEviction: false
  # Let each agent change only its own node's object, by a ValidatingAdmissionPolicy. It has no effect before 1.30.
  ownNodeOnly: true
  # Where SELinux is enforced, the node's sockets need a type such as spc_t.
  seLinuxOptions: {}
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

webhook:
  enabled: false
  replicas: 2
  # Ignore lets a request through when the webhook does not answer; Fail refuses it.
  failurePolicy: Ignore
  timeoutSeconds: 3
  # The release's own namespace is always skipped as well.
  skipNamespaces: [kube-system]
  # More kinds for your own rules, as the rules of a ValidatingWebhookConfiguration.
  extraRules: []
  # The API server's feature gates, where they differ from its version's defaults.
  featureGates: {}
  # The version of Kueue, such as "0.19", for the defaults of its gates. Empty means the newest that the program knows.
  kueueVersion: ""
  # Also judge `kubectl scale` and autoscalers. It grants the right to read the workloads that they scale.
  judgeScale: false
  certManager:
    # With false the chart makes the certificate, and keeps it across upgrades.
    enabled: false
    # Empty means a self-signed Issuer of the chart's own.
    issuerRef: {}
  resources:
    requests: {cpu: 50m, memory: 80Mi}
    limits: {memory: 256Mi}
  priorityClassName: ""
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Keeps the scheduler from binding a pod to a node whose kubelet would reject it. It needs publish.
guard:
  enabled: false
  # enforce refuses bindings. dryrun records what it would have refused, and changes nothing.
  mode: enforce
  # The key of a taint that you put on new nodes. The guard lifts it once the node's agent has published.
  startupTaint: ""
  # A label selector, such as team=batch, for namespaces whose pods are not checked for fit. Rules still apply to them.
  skipFitNamespaceSelector: ""
  # One replica decides, and the others forward to it.
  replicas: 2
  # As for the webhook.
  certManager:
    enabled: false
    issuerRef: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  priorityClassName: ""
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

tenants:
  # Groups whose users may run `topokeeper explain` and `topokeeper capacity`. They can read Nodes, and no pods.
  groups: []

cleanup:
  # After an uninstall, delete the objects that the agents published.
  enabled: true

# These need the Prometheus operator. Its Prometheus usually selects them by a label.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap that Grafana's sidecar finds by these labels.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
