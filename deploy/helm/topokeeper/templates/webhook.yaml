{{- define "topokeeper.webhook.rules" }}
- apiGroups: [kueue.x-k8s.io]
  resources: [topologies]
  verbs: [list, watch]
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $name := print (include "topokeeper.name" .) "-webhook" }}
{{- $webhook := .Values.webhook }}
{{- $labels := include "topokeeper.labels" (list . "webhook") }}
{{- $selector := include "topokeeper.selector" (list . "webhook") }}
{{- include "topokeeper.rbac" (list . "webhook" (include "topokeeper.webhook.rules" .) dict) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: {{ $webhook.replicas }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $labels) $webhook.podLabels | toYaml | nindent 8 }}
      {{- include "topokeeper.deciding.annotations" (list . $webhook dict) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "topokeeper.placement" (list . $webhook) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      containers:
        - name: webhook
          {{- include "topokeeper.image" . | nindent 10 }}
          args:
            - webhook
            {{- include "topokeeper.deciding.args" . | nindent 12 }}
            - --state-dir=/var/lib/topokeeper
            - --tls-cert-file=/etc/topokeeper/tls/tls.crt
            - --tls-key-file=/etc/topokeeper/tls/tls.key
            {{- $gates := list }}
            {{- range $gate, $on := $webhook.featureGates }}{{ $gates = append $gates (print $gate "=" $on) }}{{ end }}
            {{- with $gates }}
            - --feature-gates={{ join "," . }}
            {{- end }}
            {{- with $webhook.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            {{- include "topokeeper.deciding.env" $webhook | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: https, containerPort: 8443}
          {{- include "topokeeper.deciding.probes" . | nindent 10 }}
          resources:
            {{- toYaml $webhook.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "topokeeper.restricted" . | nindent 10 }}
          volumeMounts:
            {{- include "topokeeper.deciding.mounts" . | nindent 12 }}
            - {name: tls, mountPath: /etc/topokeeper/tls, readOnly: true}
            {{- with $webhook.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "topokeeper.deciding.volumes" . | nindent 8 }}
        - name: state
          emptyDir: {}
        - name: tls
          secret: {secretName: {{ $name }}{{ if $webhook.certManager.enabled }}-cert{{ else }}-tls{{ end }}}
        {{- with $webhook.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
