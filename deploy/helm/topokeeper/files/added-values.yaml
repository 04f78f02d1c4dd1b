# The defaults of the values that the first release lacks. `helm upgrade --reuse-values` replaces values.yaml
# with the old release's, so the templates fill these in. test/release holds the two files to each other.
zoneNames: position
kubelet:
  caFile: ""
  configFile: ""
  configDir: ""
  viaProxy: false
  devicePluginsDir: /var/lib/kubelet/device-plugins
