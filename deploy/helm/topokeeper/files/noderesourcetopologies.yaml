# The NodeResourceTopology API, after the Go types of noderesourcetopology-api v0.1.4.
# It accepts the same objects as that project's own definition, so either can replace the other.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    listKind: NodeResourceTopologyList
    singular: noderesourcetopology
    plural: noderesourcetopologies
    shortNames: [node-res-topo]
  versions:
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          description: What each zone of the node with the same name has, and has left.
          type: object
          required: [topologyPolicies, zones]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            topologyPolicies:
              type: array
              items: {type: string}
            zones: &zones
              description: The parts of the node. Schedulers use those of type Node, which are NUMA zones.
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name: {type: string}
                  type: {type: string}
                  parent: {type: string}
                  attributes: &attributes
                    description: Further facts, as names and values.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {type: string}
                        value: {type: string}
                  costs:
                    description: The distance to each zone.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {type: string}
                        value: {type: integer, format: int64}
                  resources:
                    description: For each resource, how much exists (capacity), is meant for pods (allocatable) and is still free (available).
                    type: array
                    items:
                      type: object
                      required: [allocatable, available, capacity, name]
                      properties:
                        name: {type: string}
                        capacity: &quantity
                          x-kubernetes-int-or-string: true
                          anyOf: [{type: integer}, {type: string}]
                          pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                        allocatable: *quantity
                        available: *quantity
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: What each zone of the node with the same name has, and has left.
          type: object
          required: [zones]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            topologyPolicies:
              description: Deprecated in favour of the attributes topologyManagerPolicy and topologyManagerScope.
              type: array
              items: {type: string}
            attributes: *attributes
            zones: *zones
