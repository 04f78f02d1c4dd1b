{{- $name := include "topokeeper.name" . }}

{{- /* GKE admits a pod of a system priority class only into a namespace that has a quota for that class. */}}
{{- if eq .Values.platform "gke" }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ $name }}-critical-pods
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "topokeeper.labels" (list . "agent") | nindent 4 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
{{- end }}

{{- if eq .Values.platform "openshift" }}
---
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ $name }}-agent
  labels:
    {{- include "topokeeper.labels" (list . "agent") | nindent 4 }}
users: ["system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-agent"]
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
allowedCapabilities: {{ if .Values.ebpf.enabled }}[BPF, PERFMON]{{ else }}[]{{ end }}
requiredDropCapabilities: [ALL]
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
{{- end }}
