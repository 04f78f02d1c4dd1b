# The PodMonitor, the alerts and the dashboard. The first two need the Prometheus operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rendered.yaml]
