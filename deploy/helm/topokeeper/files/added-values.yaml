# The defaults of the values that the first release lacks. `helm upgrade --reuse-values` replaces values.yaml
# with the old release's, so the templates fill these in. test/release holds the two files to each other.
zoneNames: position
kubelet:
  caFile: ""
  configFile: ""
  configDir: ""
  viaProxy: false
  devicePluginsDir: /var/lib/kubelet/device-plugins
tenants:
  groups: []
agent:
  surge: true
  allowEviction: false
  ownNodeOnly: true
webhook:
  kueueVersion: ""
  judgeScale: false
guard:
  enabled: false
  mode: enforce
  startupTaint: ""
  skipFitNamespaceSelector: ""
  replicas: 2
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
