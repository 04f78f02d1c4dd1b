# Every key of the configuration file.
excludeList:
  "*": [hugepages-2Mi]
resourceExclude:
  other-node: [memory]
podExclude:
  - {namespacePattern: default, namePattern: "str*"}
rules:
  cpus-span-zones: {action: dryrun, at: {node: deny}}
  tas-no-queue: {action: "off"}
exemptNamespaces: [kube-system, openshift-*]
onError: allow
informerMode: Dedicated
kubelet:
  topologyManagerPolicy: restricted
