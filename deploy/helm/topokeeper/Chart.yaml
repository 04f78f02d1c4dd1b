apiVersion: v2
name: topokeeper
description: Publishes each node's NodeResourceTopology, checks containers against Rego and measures their NUMA locality
type: application
version: 0.1.0
appVersion: dev
keywords: [numa, nri, opa, topology]
