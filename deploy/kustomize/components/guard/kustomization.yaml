# The guard. It needs cert-manager.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rendered.yaml]
