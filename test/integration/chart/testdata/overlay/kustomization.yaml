resources: [../../../../../deploy/kustomize]
components:
  - ../../../../../deploy/kustomize/components/guard
  - ../../../../../deploy/kustomize/components/webhook
  - ../../../../../deploy/kustomize/components/monitoring
images:
  - {name: localhost/topokeeper, newName: registry.example.com/topokeeper, newTag: v1}
