# Everything. Use base alone where the cluster has the CRD already, and to uninstall.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [crd, base]
