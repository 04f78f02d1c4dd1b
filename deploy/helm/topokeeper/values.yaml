# docs/values.md is generated from this file: a value's description is the comment above it.

image:
  # The image of all pods. `make image` builds this one; on a real cluster, push it and name your copy here.
  repository: localhost/topokeeper
  # The image's tag.
  tag: dev
  # A digest, `sha256:...`, to use in place of the tag.
  digest: ""
  # When the nodes pull the image.
  pullPolicy: IfNotPresent
  # The names of Secrets, in the release's namespace, with the registry's credentials.
  pullSecrets: []

# The kind of nodes: containerd, k3s, rke2, crio, eks, bottlerocket, gke, aks, talos or openshift.
# It chooses the defaults of cri.socket, the kubelet's files and agent.seLinuxOptions.
platform: containerd

crd:
  # Install the NodeResourceTopology CRD, unless something else already has. Uninstalling keeps it.
  install: true

# Write each node's NodeResourceTopology. With false the agents only compute it, so that another exporter can stay in charge.
publish: true

# `position` names the zones node-0, node-1 and so on, as scheduler-plugins needs. `kernel` names them by the kernel's IDs,
# as KAI Scheduler needs where those have gaps.
zoneNames: position

# The configuration file of the agent, the webhook and the guard. Changes apply without a restart.
config: {}
#  excludeList: {"*": [example.com/fpga]}
#  rules: {cpus-span-zones: {action: deny}}

# Your own rules, as a map from file name to Rego. Changes apply without a restart.
policies: {}

existingConfig:
  # A ConfigMap of your own, in the release's namespace, to use in place of `config`.
  name: ""
  # The key in it that holds the file.
  key: config.yaml
existingPolicies:
  # A ConfigMap of your own, in the release's namespace, to use in place of `policies`.
  name: ""

# OPA's own configuration, for bundles and decision-log sinks. It is kept in a Secret, as it can hold credentials.
opaConfig: {}
existingOPAConfig:
  # A Secret of your own, in the release's namespace, to use in place of `opaConfig`.
  name: ""
  # The key in it that holds the file.
  key: opa.yaml

# How long the rules may take for one decision, such as 200ms. Empty means the default of --policy-timeout.
policyTimeout: ""
decisionLog:
  # The size at which each log drops its oldest decisions. Empty means the default of --decision-log-size.
  size: ""
  # How long decisions are kept. Empty means the default of --decision-log-age.
  age: ""

kubelet:
  # The kubelet's --root-dir on the node.
  dir: /var/lib/kubelet
  # Mount all of that directory, read-only, for the kubelet's checkpoints, certificate and config.yaml.
  # It also holds every pod's secrets. With false, only its pod-resources directory is mounted.
  mountDir: true
  # Where to read the kubelet's configuration. Empty means its configz endpoint.
  configURI: ""
  # The kubelet's --config on the node. The agent reads it where configz is refused, as it is before 1.33.
  # Empty means the platform's, or else config.yaml in kubelet.dir. The file's whole directory is mounted, read-only.
  configFile: ""
  # The kubelet's --config-dir on the node. Empty means the platform's, if it has one.
  configDir: ""
  # A file on the node with the CA of the kubelet's serving certificate. Empty means the platform's, if it has one.
  caFile: ""
  # Read configz through the API server. It grants nodes/proxy, with which the agent's token can run commands in any pod.
  viaProxy: false
  # Where the kubelet keeps its device checkpoint. That does not follow --root-dir.
  devicePluginsDir: /var/lib/kubelet/device-plugins

nri:
  # Check containers before they are created.
  enabled: true
  # The runtime's NRI socket on the node.
  socket: /var/run/nri/nri.sock
  # The runtime's tolerate_missing_plugins_annotation. It lets the chart's own pods start while the agent is a required plugin.
  tolerationAnnotation: tolerate-missing-nri-plugins.noderesource.dev

cri:
  # List containers through the runtime's CRI socket. That also works where NRI is off.
  enabled: true
  # That socket on the node. Empty means the platform's.
  socket: ""

ebpf:
  # Count CPU time and migrations by zone. It adds the capabilities BPF and PERFMON, and needs NRI or CRI.
  enabled: true

agent:
  # The node's directory for the decision log and the last good policies. It outlives the pod and the release.
  stateDir: /var/lib/topokeeper
  # The agent's requests and limits. Set no CPU limit: a throttled agent would delay every container start.
  resources:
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
  # Grant the right to evict pods. `onDeny: evict` in `config` grants it too, so set this only with existingConfig.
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
  # Run the webhook, which applies the rules to workloads and claims as the API server admits them.
  enabled: false
  # How many pods serve it.
  replicas: 2
  # Ignore lets a request through when the webhook does not answer; Fail refuses it.
  failurePolicy: Ignore
  # How long the API server waits for an answer.
  timeoutSeconds: 3
  # Namespaces whose objects are not judged. The release's own is always skipped as well.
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
    # Have cert-manager issue the certificate. With false the chart makes one, and keeps it across upgrades.
    enabled: false
    # The issuer to ask. Empty means a self-signed Issuer of the chart's own.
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

guard:
  # Run the guard, which keeps the scheduler from binding a pod to a node whose kubelet would reject it. It needs `publish`.
  enabled: false
  # `enforce` refuses bindings. `dryrun` records what it would have refused, and changes nothing.
  mode: enforce
  # The key of a taint that you put on new nodes. The guard lifts it once the node's agent has published.
  startupTaint: ""
  # A label selector, such as team=batch, for namespaces whose pods are not checked for fit. Rules still apply to them.
  skipFitNamespaceSelector: ""
  # How many pods run it. One of them decides, and the others forward to it.
  replicas: 2
  certManager:
    # Have cert-manager issue the certificate. With false the chart makes one, and keeps it across upgrades.
    enabled: false
    # The issuer to ask. Empty means a self-signed Issuer of the chart's own.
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

podMonitor:
  # Create a PodMonitor for all the pods. It needs the Prometheus operator.
  enabled: false
  # How often they are scraped.
  interval: 30s
  # The labels by which your Prometheus selects PodMonitors.
  labels: {}
prometheusRule:
  # Create a PrometheusRule with the alerts. It needs the Prometheus operator.
  enabled: false
  # The labels by which your Prometheus selects rules.
  labels: {}

dashboard:
  # Create a ConfigMap with the Grafana dashboard.
  enabled: false
  # The labels by which Grafana's sidecar finds it.
  labels: {grafana_dashboard: "1"}
