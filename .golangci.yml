version: "2"

linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # docs/architecture.md has the layers.
    depguard:
      rules:
        judging:
          files: ["**/internal/history/*.go", "**/internal/invariant/*.go", "**/internal/cause/*.go", "**/internal/compare/*.go", "**/internal/verdict/*.go", "**/internal/report/*.go"]
          deny:
            - {pkg: github.com/nomade2e/nomad-e2e/internal/cluster$, desc: these go by the history alone}
            - {pkg: github.com/nomade2e/nomad-e2e/internal/fault$, desc: these go by the history alone}
            - {pkg: github.com/nomade2e/nomad-e2e/internal/jobfeature$, desc: these go by the history alone}
            - {pkg: github.com/nomade2e/nomad-e2e/internal/recorder$, desc: these go by the history alone}
            - {pkg: github.com/nomade2e/nomad-e2e/internal/step$, desc: these go by the history alone}
        steps:
          files: ["**/internal/cluster/*.go", "**/internal/fault/*.go", "**/internal/step/*.go", "**/internal/target/*.go", "**/internal/remote/*.go"]
          deny:
            - {pkg: github.com/nomade2e/nomad-e2e/internal/runner$, desc: the runner drives these and not the other way}
            - {pkg: github.com/nomade2e/nomad-e2e/internal/report$, desc: the runner drives these and not the other way}
        faults:
          files: ["**/internal/cluster/*.go", "**/internal/fault/*.go", "**/internal/recorder/*.go"]
          deny:
            - {pkg: github.com/nomade2e/nomad-e2e/internal/invariant$, desc: only step asks the invariants}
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
