# Code generated from the Helm chart by "make generate". DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: topokeeper-guard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: topokeeper
      app.kubernetes.io/instance: "topokeeper"
      app.kubernetes.io/component: guard
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-guard
  namespace: "topokeeper"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-guard
rules:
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
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: guard
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-guard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: topokeeper-guard}
subjects:
  - {kind: ServiceAccount, name: topokeeper-guard, namespace: "topokeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: topokeeper-guard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [topokeeper-guard]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: topokeeper-guard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: topokeeper-guard}
subjects:
  - {kind: ServiceAccount, name: topokeeper-guard, namespace: "topokeeper"}
---
apiVersion: v1
kind: Service
metadata:
  name: topokeeper-guard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
spec:
  selector:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: topokeeper-guard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: topokeeper
      app.kubernetes.io/instance: "topokeeper"
      app.kubernetes.io/component: guard
  template:
    metadata:
      labels:
        app.kubernetes.io/component: guard
        app.kubernetes.io/instance: topokeeper
        app.kubernetes.io/name: topokeeper
        app.kubernetes.io/version: dev
    spec:
      serviceAccountName: topokeeper-guard
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: topokeeper
              app.kubernetes.io/instance: "topokeeper"
              app.kubernetes.io/component: guard
      containers:
        - name: guard
          image: "localhost/topokeeper:dev"
          imagePullPolicy: IfNotPresent
          args:
            - guard
            - --config=/etc/topokeeper/config/config.yaml
            - --policy-dir=/etc/topokeeper/policies
            - --query-listen=127.0.0.1:9444
            - --state-dir=/var/lib/topokeeper
            - --tls-cert-file=/etc/topokeeper/tls/tls.crt
            - --tls-key-file=/etc/topokeeper/tls/tls.key
            - "--mode=enforce"
            - "--lease=topokeeper-guard"
            - "--advertise-address=$(POD_IP)"
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: KUBERNETES_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: GOMEMLIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: https, containerPort: 8443}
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
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/topokeeper/config, readOnly: true}
            - {name: policies, mountPath: /etc/topokeeper/policies, readOnly: true}
            - {name: state, mountPath: /var/lib/topokeeper}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/topokeeper/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: "topokeeper-config"}
        - name: policies
          configMap: {name: "topokeeper-policies"}
        - name: tmp
          emptyDir: {}
        - name: state
          emptyDir: {}
        - name: tls
          secret: {secretName: topokeeper-guard-cert}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: topokeeper-guard
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
  annotations:
    cert-manager.io/inject-ca-from: topokeeper/topokeeper-guard
webhooks:
  - name: bind.topokeeper.local
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: topokeeper-guard, namespace: "topokeeper", path: /bind}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","topokeeper"]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: topokeeper-guard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
spec:
  secretName: topokeeper-guard-cert
  dnsNames: [topokeeper-guard.topokeeper.svc]
  issuerRef:
    kind: Issuer
    name: topokeeper-guard
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: topokeeper-guard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: guard
    app.kubernetes.io/version: "dev"
spec:
  selfSigned: {}
