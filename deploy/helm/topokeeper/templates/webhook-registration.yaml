{{- define "topokeeper.webhook.validates" }}
- {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/resize, pods/ephemeralcontainers, podtemplates, replicationcontrollers]}
- {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets, replicasets]}
- {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices]}
- {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs, trainingruntimes, clustertrainingruntimes]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads, resourceflavors]}
- {apiGroups: [workload.codeflare.dev], resources: [appwrappers]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates, devicetaintrules]}
{{- range $group, $resources := include "topokeeper.webhook.scalable" . | fromYaml }}
{{- range $resources }}
- {apiGroups: [{{ quote $group }}], resources: [{{ . }}/scale], operations: [UPDATE]}
{{- end }}
{{- end }}
{{- end }}

{{- /* The mutating registration changes nothing. Only it sees the fields that the API server is about to drop. */}}
{{- define "topokeeper.webhook.mutates" }}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates]}
{{- end }}

{{- include "topokeeper.defaults" . }}
{{- if .Values.webhook.enabled }}
{{- $name := print (include "topokeeper.name" .) "-webhook" }}
{{- $namespace := .Release.Namespace }}
{{- $webhook := .Values.webhook }}
{{- $labels := include "topokeeper.labels" (list . "webhook") }}
{{- $trust := dict }}
{{- include "topokeeper.server.certificate" (list . "webhook" $webhook $trust) }}

{{- $validates := concat (include "topokeeper.webhook.validates" . | fromYamlArray) $webhook.extraRules }}
{{- $mutates := include "topokeeper.webhook.mutates" . | fromYamlArray }}
{{- range $path, $rules := dict "validate" $validates "mutate" $mutates }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ ternary "Validating" "Mutating" (eq $path "validate") }}WebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: {{ $path }}.topokeeper.local
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: {{ $webhook.failurePolicy }}
    timeoutSeconds: {{ $webhook.timeoutSeconds }}
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote $namespace }}, path: /{{ $path }}}
      {{- with $trust.caBundle }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ append $webhook.skipNamespaces $namespace | uniq | toJson }}
    rules:
      {{- range $rules }}
      - {{ merge (dict) . (dict "apiVersions" (list "*") "operations" (list "CREATE" "UPDATE")) | toJson }}
      {{- end }}
{{- end }}
{{- end }}
