{{- include "topokeeper.defaults" . }}
{{- $name := include "topokeeper.name" . }}
{{- $agent := .Values.agent }}
{{- $kubelet := .Values.kubelet }}
{{- $platform := get (.Files.Get "files/platforms.yaml" | fromYaml) .Values.platform }}
{{- $cri := ternary (.Values.cri.socket | default $platform.criSocket | default "/run/containerd/containerd.sock") "" .Values.cri.enabled }}
{{- $nri := ternary .Values.nri.socket "" .Values.nri.enabled }}
{{- /* Only a runtime can tell the agent which containers there are to measure. */}}
{{- $ebpf := and .Values.ebpf.enabled (or .Values.nri.enabled .Values.cri.enabled) }}
{{- $configFile := $kubelet.configFile | default $platform.configFile }}
{{- $configDir := $kubelet.configDir | default $platform.configDir }}
{{- $caFile := $kubelet.caFile | default $platform.caFile }}
{{- /* The kubelet's other directories, by the name of their volume. A file is mounted with its directory, as editors replace files. */}}
{{- $kubeletDirs := dict }}
{{- with $configFile }}{{ $_ := set $kubeletDirs "kubelet-config" (dir .) }}{{ end }}
{{- with $configDir }}{{ $_ := set $kubeletDirs "kubelet-drop-ins" . }}{{ end }}
{{- with $caFile }}{{ $_ := set $kubeletDirs "kubelet-ca" (dir .) }}{{ end }}
{{- if and $kubelet.mountDir (ne (clean $kubelet.devicePluginsDir) (print $kubelet.dir "/device-plugins" | clean)) }}
{{- $_ := set $kubeletDirs "device-plugins" $kubelet.devicePluginsDir }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-agent
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "topokeeper.labels" (list . "agent") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "topokeeper.selector" (list . "agent") | nindent 6 }}
  updateStrategy:
    {{- /* The kubelet retries a denied container, which would start in the first moment without an agent. */}}
    {{- if $agent.surge }}
    rollingUpdate: {maxSurge: {{ $agent.maxUnavailable }}, maxUnavailable: 0}
    {{- else }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ $agent.maxUnavailable }}}
    {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "topokeeper.labels" (list . "agent") | fromYaml) $agent.podLabels | toYaml | nindent 8 }}
      {{- include "topokeeper.deciding.annotations" (list . $agent (dict .Values.nri.tolerationAnnotation "true")) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}-agent
      {{- include "topokeeper.placement" (list . (include "topokeeper.tolerateStartup" (list . $agent) | fromYaml)) | nindent 6 }}
      containers:
        - name: agent
          {{- include "topokeeper.image" . | nindent 10 }}
          args:
            - agent
            {{- include "topokeeper.deciding.args" . | nindent 12 }}
            - --podresources-socket=/host/pod-resources/kubelet.sock
            - --kubelet-state-dir={{ if $kubelet.mountDir }}/host/kubelet{{ end }}
            {{- with $kubelet.configURI }}
            - --kubelet-config-uri={{ . }}
            {{- end }}
            {{- with $configFile }}
            - --kubelet-config-file=/host/kubelet-config/{{ base . }}
            {{- end }}
            {{- if $configDir }}
            - --kubelet-config-dir=/host/kubelet-drop-ins
            {{- end }}
            {{- with $caFile }}
            - --kubelet-ca-file=/host/kubelet-ca/{{ base . }}
            {{- end }}
            {{- if $kubelet.viaProxy }}
            - --kubelet-config-via-proxy
            {{- end }}
            {{- if hasKey $kubeletDirs "device-plugins" }}
            - --device-plugins-dir=/host/device-plugins
            {{- end }}
            {{- if ne .Values.zoneNames "position" }}
            - --zone-names={{ .Values.zoneNames }}
            {{- end }}
            - --nri-socket={{ with $nri }}/host/nri/{{ base . }}{{ end }}
            - --cri-socket={{ with $cri }}/host/cri/{{ base . }}{{ end }}
            {{- if or $nri $cri }}
            - --cgroupfs=/host/cgroup
            {{- end }}
            - --ebpf={{ $ebpf }}
            {{- if not .Values.publish }}
            - --no-publish
            {{- end }}
            {{- with $agent.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            {{- /* Go's runtime keeps caches for each CPU that it may use, and these nodes have hundreds. */}}
            - {name: GOMAXPROCS, value: "2"}
            {{- include "topokeeper.deciding.env" $agent | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "topokeeper.deciding.probes" . | nindent 10 }}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              {{- if $ebpf }}
              add: [BPF, PERFMON]
              {{- end }}
            {{- with $agent.seLinuxOptions | default $platform.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
          volumeMounts:
            {{- include "topokeeper.deciding.mounts" . | nindent 12 }}
            {{- /* Sockets are mounted by directory, as a daemon makes a new one at each start. */}}
            - {name: pod-resources, mountPath: /host/pod-resources, readOnly: true}
            {{- /* Without HostToContainer, our copy of a volume's or a container's mount would outlive the node's. */}}
            {{- if $kubelet.mountDir }}
            - {name: kubelet, mountPath: /host/kubelet, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- range $volume, $_ := $kubeletDirs }}
            - {name: {{ $volume }}, mountPath: /host/{{ $volume }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $cri }}
            - {name: cri, mountPath: /host/cri, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $nri }}
            - {name: nri, mountPath: /host/nri, readOnly: true}
            {{- end }}
            {{- if or $nri $cri }}
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            {{- end }}
            {{- with $agent.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "topokeeper.deciding.volumes" . | nindent 8 }}
        - name: state
          hostPath: {path: {{ quote $agent.stateDir }}, type: DirectoryOrCreate}
        - name: pod-resources
          hostPath: {path: {{ print $kubelet.dir "/pod-resources" | clean | quote }}, type: Directory}
        {{- if $kubelet.mountDir }}
        - name: kubelet
          hostPath: {path: {{ quote $kubelet.dir }}, type: Directory}
        {{- end }}
        {{- /* Any of the next directories may be missing. The agent must still start, publish and say so. */}}
        {{- range $volume, $path := $kubeletDirs }}
        - name: {{ $volume }}
          hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with $cri }}
        - name: cri
          hostPath: {path: {{ dir . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with $nri }}
        - name: nri
          hostPath: {path: {{ dir . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if or $nri $cri }}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- end }}
        {{- with $agent.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
