{{- /* RBAC cannot confine an agent to its node, but a pod's token names the node, from 1.30. */}}
{{- include "topokeeper.defaults" . }}
{{- if and .Values.publish .Values.agent.ownNodeOnly (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $account := print (include "topokeeper.name" .) "-agent" }}
{{- $name := print (include "topokeeper.name" .) "-own-node" }}
{{- $labels := include "topokeeper.labels" (list . "agent") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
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
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
