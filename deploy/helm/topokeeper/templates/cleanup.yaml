{{- define "topokeeper.cleanup.rules" }}
- apiGroups: [topology.node.k8s.io]
  resources: [noderesourcetopologies]
  verbs: [list, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [get]
{{- end }}
{{- if .Values.cleanup.enabled }}
{{- $name := print (include "topokeeper.name" .) "-cleanup" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- include "topokeeper.rbac" (list . "cleanup" (include "topokeeper.cleanup.rules" .) $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "topokeeper.labels" (list . "cleanup") | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "topokeeper.labels" (list . "cleanup") | nindent 8 }}
      annotations:
        {{ quote .Values.nri.tolerationAnnotation }}: "true"
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- /* It runs where the agents ran, as those nodes have the image. */}}
      {{- include "topokeeper.placement" (list . (omit .Values.agent "priorityClassName")) | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "topokeeper.image" . | nindent 10 }}
          args: [cleanup]
          resources:
            {{- toYaml .Values.agent.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "topokeeper.restricted" . | nindent 10 }}
{{- end }}
