{{/* What the agent, the webhook and the guard share, as all evaluate rules and log decisions. */}}

{{- define "topokeeper.deciding.args" -}}
- --config=/etc/topokeeper/config/{{ ternary "config.yaml" .Values.existingConfig.key (empty .Values.existingConfig.name) }}
- --policy-dir=/etc/topokeeper/policies
- --query-listen=127.0.0.1:9444
{{- if .Values.existingOPAConfig.name }}
- --opa-config=/etc/topokeeper/opa/{{ .Values.existingOPAConfig.key }}
{{- else if .Values.opaConfig }}
- --opa-config=/etc/topokeeper/opa/opa.yaml
{{- end }}
{{- with .Values.policyTimeout }}
- --policy-timeout={{ . }}
{{- end }}
{{- with .Values.decisionLog.size }}
- --decision-log-size={{ . }}
{{- end }}
{{- with .Values.decisionLog.age }}
- --decision-log-age={{ . }}
{{- end }}
{{- end }}

{{/* It takes (list $ <a component's values> <annotations of its own>). OPA's configuration is read only at start. */}}
{{- define "topokeeper.deciding.annotations" -}}
{{- $annotations := merge (dict) (index . 1).podAnnotations (index . 2) }}
{{- with (first .).Values.opaConfig }}{{ $_ := set $annotations "checksum/opa-config" (toYaml . | sha256sum) }}{{ end }}
{{- with $annotations }}{{ dict "annotations" . | toYaml }}{{ end }}
{{- end }}

{{- define "topokeeper.deciding.env" -}}
- name: KUBERNETES_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
{{- if dig "limits" "memory" "" (.resources | default dict) }}
- name: GOMEMLIMIT
  valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
{{- end }}
{{- with .extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "topokeeper.deciding.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 30
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "topokeeper.deciding.mounts" -}}
- {name: config, mountPath: /etc/topokeeper/config, readOnly: true}
- {name: policies, mountPath: /etc/topokeeper/policies, readOnly: true}
{{- if or .Values.opaConfig .Values.existingOPAConfig.name }}
- {name: opa, mountPath: /etc/topokeeper/opa, readOnly: true}
{{- end }}
- {name: state, mountPath: /var/lib/topokeeper}
- {name: tmp, mountPath: /tmp}
{{- end }}

{{- define "topokeeper.deciding.volumes" -}}
{{- $name := include "topokeeper.name" . -}}
- name: config
  configMap: {name: {{ .Values.existingConfig.name | default (print $name "-config") | quote }}}
- name: policies
  configMap: {name: {{ .Values.existingPolicies.name | default (print $name "-policies") | quote }}}
{{- if or .Values.opaConfig .Values.existingOPAConfig.name }}
- name: opa
  secret: {secretName: {{ .Values.existingOPAConfig.name | default (print $name "-opa") | quote }}}
{{- end }}
- name: tmp
  emptyDir: {}
{{- end }}
