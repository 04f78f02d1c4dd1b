{{- define "topokeeper.agent.rules" }}
- apiGroups: [""]
  resources: [nodes, pods, namespaces]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [nodes/configz]
  verbs: [get]
{{- if .Values.kubelet.viaProxy }}
- apiGroups: [""]
  resources: [nodes/proxy]
  verbs: [get]
{{- end }}
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- $config := .Values.config | default dict }}
{{- $evicts := or .Values.agent.allowEviction (eq (toString $config.onDeny) "evict") }}
{{- range $config.rules }}
{{- if and (kindIs "map" .) (eq (toString .onDeny) "evict") }}{{ $evicts = true }}{{ end }}
{{- end }}
{{- if $evicts }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, devicetaintrules]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get]
{{- if .Values.publish }}
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  {{- /* OpenShift lets only those who may delete an object change its owners, as taking over another exporter's does. */}}
  verbs: [get, list, watch, create, update{{ if eq .Values.platform "openshift" }}, delete{{ end }}]
{{- end }}
{{- end }}
{{- include "topokeeper.defaults" . }}
{{- include "topokeeper.rbac" (list . "agent" (include "topokeeper.agent.rules" .) dict) }}
