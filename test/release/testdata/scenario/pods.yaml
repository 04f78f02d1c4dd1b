apiVersion: v1
kind: Pod
metadata: {name: fits}
spec:
  containers: [{name: app, image: app, resources: {limits: {cpu: 2, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: too-wide}
spec:
  containers: [{name: app, image: app, resources: {limits: {cpu: 5, memory: 1Gi}}}]
