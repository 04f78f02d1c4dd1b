# Code generated from the Helm chart by "make generate". DO NOT EDIT.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-agent
  namespace: "topokeeper"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: topokeeper-config
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: config
    app.kubernetes.io/version: "dev"
data:
  config.yaml: |
    {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: topokeeper-policies
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: config
    app.kubernetes.io/version: "dev"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-agent
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: topokeeper-tenant
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: tenant
    app.kubernetes.io/version: "dev"
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: topokeeper-agent}
subjects:
  - {kind: ServiceAccount, name: topokeeper-agent, namespace: "topokeeper"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: topokeeper-agent
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "dev"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: topokeeper
      app.kubernetes.io/instance: "topokeeper"
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: topokeeper
        app.kubernetes.io/name: topokeeper
        app.kubernetes.io/version: dev
      annotations:
        tolerate-missing-nri-plugins.noderesource.dev: "true"
    spec:
      serviceAccountName: topokeeper-agent
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      containers:
        - name: agent
          image: "localhost/topokeeper:dev"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --config=/etc/topokeeper/config/config.yaml
            - --policy-dir=/etc/topokeeper/policies
            - --query-listen=127.0.0.1:9444
            - --podresources-socket=/host/pod-resources/kubelet.sock
            - --kubelet-state-dir=/host/kubelet
            - --nri-socket=/host/nri/nri.sock
            - --cri-socket=/host/cri/containerd.sock
            - --cgroupfs=/host/cgroup
            - --ebpf=true
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - {name: GOMAXPROCS, value: "2"}
            - name: KUBERNETES_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: GOMEMLIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
          ports:
            - {name: metrics, containerPort: 8080}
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
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 80Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON]
          volumeMounts:
            - {name: config, mountPath: /etc/topokeeper/config, readOnly: true}
            - {name: policies, mountPath: /etc/topokeeper/policies, readOnly: true}
            - {name: state, mountPath: /var/lib/topokeeper}
            - {name: tmp, mountPath: /tmp}
            - {name: pod-resources, mountPath: /host/pod-resources, readOnly: true}
            - {name: kubelet, mountPath: /host/kubelet, readOnly: true, mountPropagation: HostToContainer}
            - {name: cri, mountPath: /host/cri, readOnly: true, mountPropagation: HostToContainer}
            - {name: nri, mountPath: /host/nri, readOnly: true}
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
      volumes:
        - name: config
          configMap: {name: "topokeeper-config"}
        - name: policies
          configMap: {name: "topokeeper-policies"}
        - name: tmp
          emptyDir: {}
        - name: state
          hostPath: {path: "/var/lib/topokeeper", type: DirectoryOrCreate}
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet", type: Directory}
        - name: cri
          hostPath: {path: "/run/containerd", type: DirectoryOrCreate}
        - name: nri
          hostPath: {path: "/var/run/nri", type: DirectoryOrCreate}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: topokeeper-own-node
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "dev"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == "system:serviceaccount:topokeeper:topokeeper-agent"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([""])[0]
  validations:
    - expression: variables.node != ""
      reason: Forbidden
      message: the agent's token names no node; use the token that Kubernetes mounts in its pod, or set agent.ownNodeOnly=false
    - expression: variables.node == request.name
      reason: Forbidden
      messageExpression: '"the agent on " + variables.node + " may change only the object of that node"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: topokeeper-own-node
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "dev"
spec:
  policyName: topokeeper-own-node
  validationActions: [Deny]
