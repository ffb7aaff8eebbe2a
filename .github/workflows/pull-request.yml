name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, check-terraform, test, e2e, generated, bugs, nightly-local]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false # root has caches of its own

      - name: Allow user namespaces, for the tests that run without root
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run as root
        run: sudo env "PATH=$PATH" make "$TARGET"

      - name: Publish the summary
        if: always()
        run: |
          [ -d results ] || exit 0
          sudo chown -R "$USER" results
          find results -maxdepth 2 -name summary.md -exec cat {} + >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v5
        if: failure()
        with:
          name: results-${{ matrix.target }}
          path: results
          if-no-files-found: ignore

  vagrant:
    name: make check-vagrant
    runs-on: ubuntu-24.04
    container: golang:1.26-bookworm # for Debian's Vagrant
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make check-vagrant
