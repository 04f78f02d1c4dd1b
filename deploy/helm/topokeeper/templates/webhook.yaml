{{- define "topokeeper.webhook.rules" }}
- apiGroups: [kueue.x-k8s.io]
  resources: [topologies]
  verbs: [list, watch]
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $webhook := .Values.webhook }}
{{- $args := list }}
{{- $gates := list }}
{{- range $gate, $on := $webhook.featureGates }}{{ $gates = append $gates (print $gate "=" $on) }}{{ end }}
{{- with $gates }}{{ $args = append $args (print "--feature-gates=" (join "," .)) }}{{ end }}
{{- include "topokeeper.rbac" (list . "webhook" (include "topokeeper.webhook.rules" .) dict) }}
{{- include "topokeeper.server" (list . "webhook" $webhook $args) }}
{{- end }}
