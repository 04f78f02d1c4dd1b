{{- $name := include "topokeeper.name" . }}
{{- range $value, $existing := dict "config" "existingConfig" "policies" "existingPolicies" "opaConfig" "existingOPAConfig" }}
{{- if and (get $.Values $value) (get $.Values $existing).name }}
{{- fail (printf "%s and %s.name are both set, and %s would be ignored; set one of them" $value $existing $value) }}
{{- end }}
{{- end }}
{{- if not .Values.existingConfig.name }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "topokeeper.labels" (list . "config") | nindent 4 }}
data:
  config.yaml: |
    {{- .Values.config | default dict | toYaml | nindent 4 }}
{{- end }}
{{- if not .Values.existingPolicies.name }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-policies
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "topokeeper.labels" (list . "config") | nindent 4 }}
{{- with .Values.policies }}
data:
  {{- range $file, $text := . }}
  {{ quote $file }}: {{ toJson $text }}
  {{- end }}
{{- end }}
{{- end }}
{{- with .Values.opaConfig }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-opa
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "topokeeper.labels" (list $ "config") | nindent 4 }}
data:
  opa.yaml: {{ toYaml . | b64enc }}
{{- end }}
