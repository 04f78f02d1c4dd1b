{{/* Fills in the values that are absent after --reuse-values. A template that reads one of them starts with this. */}}
{{- define "topokeeper.defaults" }}
{{- range $name, $default := .Files.Get "files/added-values.yaml" | fromYaml }}
{{- if not (hasKey $.Values $name) }}
{{- $_ := set $.Values $name $default }}
{{- else if kindIs "map" $default }}
{{- $group := get $.Values $name }}
{{- range $key, $value := $default }}
{{- if not (hasKey $group $key) }}{{ $_ := set $group $key $value }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The prefix of every object's name. It leaves room for the longest suffix. */}}
{{- define "topokeeper.name" -}}
{{- ternary .Release.Name (printf "%s-topokeeper" .Release.Name) (contains "topokeeper" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* The next two take (list $ "component"). The CLI finds pods by name and component. */}}
{{- define "topokeeper.selector" -}}
app.kubernetes.io/name: topokeeper
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "topokeeper.labels" -}}
{{ include "topokeeper.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{- define "topokeeper.image" -}}
{{- with .Values.image -}}
image: {{ ternary (print .repository ":" .tag) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* Where and how a pod runs. It takes (list $ <a component's values>). */}}
{{- define "topokeeper.placement" -}}
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* A component's values, with the guard's startup taint tolerated: it is lifted only once the agent and the guard run.
It takes (list $ <a component's values>). */}}
{{- define "topokeeper.tolerateStartup" -}}
{{- $guard := (first .).Values.guard }}
{{- $values := deepCopy (last .) }}
{{- $tolerations := $values.tolerations | default list }}
{{- if and $guard.enabled $guard.startupTaint (not (has (dict "operator" "Exists") $tolerations)) }}
{{- $_ := set $values "tolerations" (append $tolerations (dict "key" $guard.startupTaint "operator" "Exists")) }}
{{- end }}
{{- toYaml $values }}
{{- end }}

{{/* The security context of a container that needs nothing from its node. */}}
{{- define "topokeeper.restricted" -}}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A service account and its cluster-wide rights. It takes (list $ "component" <rules as YAML> <annotations>). */}}
{{- define "topokeeper.rbac" -}}
{{- $root := index . 0 }}
{{- $name := printf "%s-%s" (include "topokeeper.name" $root) (index . 1) }}
{{- $metadata := dict "name" $name "labels" (include "topokeeper.labels" (slice . 0 2) | fromYaml) }}
{{- with index . 3 }}{{ $_ := set $metadata "annotations" . }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ quote $root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- index . 2 | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}
