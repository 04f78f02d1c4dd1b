version: "2"
run:
  build-tags: [integration, e2e]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, forcetypeassert, gocritic, intrange, nolintlint, revive, rowserrcheck, unconvert, usestdlibvars]
  settings:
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
