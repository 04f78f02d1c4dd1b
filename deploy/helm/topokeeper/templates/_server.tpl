{{/* What the webhook and the guard share, as the API server calls both over TLS. */}}

{{/* A component's Service, disruption budget and Deployment. It takes (list $ "component" <its values> <its own arguments>). */}}
{{- define "topokeeper.server" }}
{{- $root := index . 0 }}
{{- $component := index . 1 }}
{{- $values := index . 2 }}
{{- $name := printf "%s-%s" (include "topokeeper.name" $root) $component }}
{{- $labels := include "topokeeper.labels" (list $root $component) }}
{{- $selector := include "topokeeper.selector" (list $root $component) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote $root.Release.Namespace }}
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
  namespace: {{ quote $root.Release.Namespace }}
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
  namespace: {{ quote $root.Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $labels) $values.podLabels | toYaml | nindent 8 }}
      {{- include "topokeeper.deciding.annotations" (list $root $values dict) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "topokeeper.placement" (list $root $values) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      containers:
        - name: {{ $component }}
          {{- include "topokeeper.image" $root | nindent 10 }}
          args:
            - {{ $component }}
            {{- include "topokeeper.deciding.args" $root | nindent 12 }}
            - --state-dir=/var/lib/topokeeper
            - --tls-cert-file=/etc/topokeeper/tls/tls.crt
            - --tls-key-file=/etc/topokeeper/tls/tls.key
            {{- range index . 3 }}
            - {{ quote . }}
            {{- end }}
            {{- with $values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            {{- if eq $component "guard" }}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- end }}
            {{- include "topokeeper.deciding.env" $values | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: https, containerPort: 8443}
          {{- include "topokeeper.deciding.probes" $root | nindent 10 }}
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "topokeeper.restricted" $root | nindent 10 }}
          volumeMounts:
            {{- include "topokeeper.deciding.mounts" $root | nindent 12 }}
            - {name: tls, mountPath: /etc/topokeeper/tls, readOnly: true}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "topokeeper.deciding.volumes" $root | nindent 8 }}
        - name: state
          emptyDir: {}
        - name: tls
          secret: {secretName: {{ $name }}{{ if $values.certManager.enabled }}-cert{{ else }}-tls{{ end }}}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}

{{/* A component's certificate. It takes (list $ "component" <its values> <a dict>), and puts the chart's own CA in that dict as caBundle. */}}
{{- define "topokeeper.server.certificate" }}
{{- $root := index . 0 }}
{{- $values := index . 2 }}
{{- $name := printf "%s-%s" (include "topokeeper.name" $root) (index . 1) }}
{{- $namespace := $root.Release.Namespace }}
{{- $labels := include "topokeeper.labels" (slice . 0 2) }}
{{- $host := printf "%s.%s.svc" $name $namespace }}

{{- if $values.certManager.enabled }}
{{- if not $values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  secretName: {{ $name }}-cert
  dnsNames: [{{ $host }}]
  issuerRef:
    {{- $values.certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}

{{- else }}
{{- $tls := get (lookup "v1" "Secret" $namespace (print $name "-tls")) "data" }}
{{- if not $tls }}
{{- $ca := genCA (print $name "-ca") 3650 }}
{{- $cert := genSignedCert $name nil (list $host) 3650 $ca }}
{{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
{{- $_ := set (index . 3) "caBundle" (get $tls "ca.crt") }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-tls
  namespace: {{ quote $namespace }}
  labels:
    {{- $labels | nindent 4 }}
data:
  {{- toYaml $tls | nindent 2 }}
{{- end }}
{{- end }}
