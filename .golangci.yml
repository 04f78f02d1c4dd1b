version: "2"
run:
  build-tags: [integration, e2e]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forcetypeassert, gocritic, intrange, nolintlint, revive, rowserrcheck, unconvert, usestdlibvars]
  settings:
    depguard:
      rules:
        libraries:
          list-mode: lax
          files: ["${base-path}/nrt/**", "${base-path}/policies/**"]
          deny:
            - {pkg: github.com/topokeeper/topokeeper/plugin, desc: the agent is built on this package}
            - {pkg: github.com/topokeeper/topokeeper/internal/query, desc: the query API is built on this package}
            - {pkg: github.com/topokeeper/topokeeper/internal/guard, desc: the guard is built on this package}
            - {pkg: github.com/topokeeper/topokeeper/cmd, desc: the commands are built on this package}
        nrt:
          list-mode: lax
          files: ["${base-path}/nrt/**"]
          deny:
            - {pkg: github.com/topokeeper/topokeeper/policies, desc: accounting must not depend on rules}
        policies:
          list-mode: lax
          files: ["${base-path}/policies/**"]
          deny:
            - {pkg: github.com/topokeeper/topokeeper/nrt, desc: rules must not depend on accounting}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/topokeeper/topokeeper]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
