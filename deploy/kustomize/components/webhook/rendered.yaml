# Code generated from the Helm chart by "make generate". DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: topokeeper-webhook
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "dev"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: topokeeper
      app.kubernetes.io/instance: "topokeeper"
      app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-webhook
  namespace: "topokeeper"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-webhook
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [topologies]
    verbs: [list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
  name: topokeeper-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: topokeeper-webhook}
subjects:
  - {kind: ServiceAccount, name: topokeeper-webhook, namespace: "topokeeper"}
---
apiVersion: v1
kind: Service
metadata:
  name: topokeeper-webhook
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "dev"
spec:
  selector:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: topokeeper-webhook
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "dev"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: topokeeper
      app.kubernetes.io/instance: "topokeeper"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/instance: topokeeper
        app.kubernetes.io/name: topokeeper
        app.kubernetes.io/version: dev
    spec:
      serviceAccountName: topokeeper-webhook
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
              app.kubernetes.io/component: webhook
      containers:
        - name: webhook
          image: "localhost/topokeeper:dev"
          imagePullPolicy: IfNotPresent
          args:
            - webhook
            - --config=/etc/topokeeper/config/config.yaml
            - --policy-dir=/etc/topokeeper/policies
            - --query-listen=127.0.0.1:9444
            - --state-dir=/var/lib/topokeeper
            - --tls-cert-file=/etc/topokeeper/tls/tls.crt
            - --tls-key-file=/etc/topokeeper/tls/tls.key
          env:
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
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 80Mi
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
          secret: {secretName: topokeeper-webhook-cert}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: topokeeper-webhook
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "dev"
  annotations:
    cert-manager.io/inject-ca-from: topokeeper/topokeeper-webhook
webhooks:
  - name: mutate.topokeeper.local
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: topokeeper-webhook, namespace: "topokeeper", path: /mutate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","topokeeper"]
    rules:
      - {"apiGroups":["resource.k8s.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["resourceclaims","resourceclaimtemplates"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: topokeeper-webhook
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "dev"
  annotations:
    cert-manager.io/inject-ca-from: topokeeper/topokeeper-webhook
webhooks:
  - name: validate.topokeeper.local
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: topokeeper-webhook, namespace: "topokeeper", path: /validate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","topokeeper"]
    rules:
      - {"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["pods","pods/resize","pods/ephemeralcontainers","podtemplates","replicationcontrollers"]}
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["deployments","statefulsets","daemonsets","replicasets"]}
      - {"apiGroups":["batch"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["jobs","cronjobs"]}
      - {"apiGroups":["jobset.x-k8s.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["jobsets"]}
      - {"apiGroups":["leaderworkerset.x-k8s.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["leaderworkersets"]}
      - {"apiGroups":["ray.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["rayclusters","rayjobs","rayservices"]}
      - {"apiGroups":["kubeflow.org"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["pytorchjobs","tfjobs","xgboostjobs","paddlejobs","jaxjobs","mpijobs"]}
      - {"apiGroups":["trainer.kubeflow.org"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["trainjobs","trainingruntimes","clustertrainingruntimes"]}
      - {"apiGroups":["kueue.x-k8s.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["workloads","resourceflavors"]}
      - {"apiGroups":["workload.codeflare.dev"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["appwrappers"]}
      - {"apiGroups":["sparkoperator.k8s.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["sparkapplications"]}
      - {"apiGroups":["resource.k8s.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["resourceclaims","resourceclaimtemplates","devicetaintrules"]}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: topokeeper-webhook
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "dev"
spec:
  secretName: topokeeper-webhook-cert
  dnsNames: [topokeeper-webhook.topokeeper.svc]
  issuerRef:
    kind: Issuer
    name: topokeeper-webhook
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: topokeeper-webhook
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/instance: "topokeeper"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "dev"
spec:
  selfSigned: {}
