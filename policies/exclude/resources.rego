package topokeeper.exclude

# The config's excludeList and resourceExclude, joined.
resources contains name if some name in data.topokeeper.config.resourceExclude["*"]

resources contains name if some name in data.topokeeper.config.resourceExclude[input.node.name]
