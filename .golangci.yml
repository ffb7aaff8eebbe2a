version: "2"

linters:
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    misspell:
      ignore-rules:
        - cancelled # as Nomad's API spells it
    staticcheck:
      # Scenarios read like their rules only without a prefix on every word.
      dot-import-whitelist:
        - github.com/nomade2e/nomad-e2e/e2eutil
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
