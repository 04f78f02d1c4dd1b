apiVersion: v1
kind: Namespace
metadata:
  name: topokeeper
  labels:
    # The other levels forbid hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
