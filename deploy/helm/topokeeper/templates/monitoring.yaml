{{- $name := include "topokeeper.name" . }}
{{- $labels := include "topokeeper.labels" (list . "monitoring") | fromYaml }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) $labels .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: topokeeper
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      {{- /* namespace, pod and container must stay those of the workload that a series is about. */}}
      honorLabels: true
      relabelings:
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {targetLabel: job, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], replacement: topokeeper-$1}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) $labels .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (dict) $labels .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  topokeeper.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
