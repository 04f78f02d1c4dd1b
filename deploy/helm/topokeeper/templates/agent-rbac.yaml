{{- define "topokeeper.agent.rules" }}
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [nodes/configz]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, devicetaintrules]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get]
{{- if .Values.publish }}
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [get, list, watch, create, update]
{{- end }}
{{- end }}
{{- include "topokeeper.rbac" (list . "agent" (include "topokeeper.agent.rules" .) dict) }}
