{{- define "topokeeper.guard.rules" }}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, namespaces]
  verbs: [list, watch]
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get]
{{- if eq .Values.guard.mode "enforce" }}
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- if .Values.guard.startupTaint }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
{{- end }}
{{- end }}
{{- end }}

{{- include "topokeeper.defaults" . }}
{{- if .Values.guard.enabled }}
{{- if not .Values.publish }}
{{- fail "guard.enabled needs publish=true, as the guard judges by what the agents publish; set one of them back" }}
{{- end }}
{{- $name := print (include "topokeeper.name" .) "-guard" }}
{{- $namespace := .Release.Namespace }}
{{- $labels := include "topokeeper.labels" (list . "guard") }}
{{- $guard := .Values.guard }}
{{- $args := list (print "--mode=" $guard.mode) (print "--lease=" $name) "--advertise-address=$(POD_IP)" }}
{{- with $guard.startupTaint }}{{ $args = append $args (print "--startup-taint=" .) }}{{ end }}
{{- with $guard.skipFitNamespaceSelector }}{{ $args = append $args (print "--skip-fit-namespace-selector=" .) }}{{ end }}
{{- include "topokeeper.rbac" (list . "guard" (include "topokeeper.guard.rules" .) dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  {{- /* RBAC cannot limit a create to one name. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $namespace }}}
{{- include "topokeeper.server" (list . "guard" (include "topokeeper.tolerateStartup" (list . $guard) | fromYaml) $args) }}
{{- $trust := dict }}
{{- include "topokeeper.server.certificate" (list . "guard" $guard $trust) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
  {{- if $guard.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: bind.topokeeper.local
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    {{- /* Not values: with Fail, a guard that is down would stop all scheduling, and it times its waits by these 3 s. */}}
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote $namespace }}, path: /bind}
      {{- with $trust.caBundle }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" $namespace | uniq | toJson }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
{{- end }}
