{{- /* The kinds whose scale is judged, by API group. A Scale holds only a count, so the webhook reads its parent. */}}
{{- define "topokeeper.webhook.scalable" }}
{{- if .Values.webhook.judgeScale }}
"": [replicationcontrollers]
apps: [deployments, statefulsets, replicasets]
leaderworkerset.x-k8s.io: [leaderworkersets]
kubeflow.org: [pytorchjobs, paddlejobs, jaxjobs]
{{- end }}
{{- end }}

{{- define "topokeeper.webhook.rules" }}
- apiGroups: [kueue.x-k8s.io]
  resources: [topologies]
  verbs: [list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainingruntimes, clustertrainingruntimes]
  verbs: [get]
{{- range $group, $resources := include "topokeeper.webhook.scalable" . | fromYaml }}
- apiGroups: [{{ quote $group }}]
  resources: {{ toJson $resources }}
  verbs: [get]
{{- end }}
{{- end }}

{{- include "topokeeper.defaults" . }}
{{- if .Values.webhook.enabled }}
{{- $webhook := .Values.webhook }}
{{- $args := list }}
{{- $gates := list }}
{{- range $gate, $on := $webhook.featureGates }}{{ $gates = append $gates (print $gate "=" $on) }}{{ end }}
{{- with $gates }}{{ $args = append $args (print "--feature-gates=" (join "," .)) }}{{ end }}
{{- with $webhook.kueueVersion }}{{ $args = append $args (print "--kueue-version=" .) }}{{ end }}
{{- include "topokeeper.rbac" (list . "webhook" (include "topokeeper.webhook.rules" .) dict) }}
{{- include "topokeeper.server" (list . "webhook" $webhook $args) }}
{{- end }}
