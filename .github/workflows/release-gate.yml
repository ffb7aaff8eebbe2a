name: Release gate

on:
  workflow_call:
    inputs:
      candidate_artifact:
        description: An artifact of this run that holds a Linux x86_64 binary named nomad
        type: string
      candidate_url:
        description: Or the HTTPS address of that binary, or of a zip file that holds it
        type: string
      candidate_sha256:
        description: The SHA-256 of what candidate_url serves, or optionally of the artifact's binary
        type: string
      baseline:
        description: The released version to refuse regressions against
        type: string
        required: true
      profile:
        description: release, full or core
        type: string
        default: release
      timers:
        description: stock or fast
        type: string
        default: stock
      known_defects:
        description: The text of your own known-defects file
        type: string
      harness_repository:
        description: Where nomad-e2e comes from
        type: string
        default: nomade2e/nomad-e2e
      harness_ref:
        description: Its branch, tag or commit
        type: string
        default: main
      report_artifact:
        description: The name of the artifact for the reports and the evidence
        type: string
        default: release-gate
  workflow_dispatch:
    inputs:
      candidate_url:
        description: The HTTPS address of a Linux x86_64 binary, or of a zip file that holds it as nomad
        type: string
        required: true
      candidate_sha256:
        description: The SHA-256 of that download
        type: string
        required: true
      baseline:
        description: The released version to refuse regressions against
        type: string
        required: true
      profile:
        description: The scenarios
        type: choice
        options: [release, full, core]
      timers:
        description: Nomad's own heartbeats, or short ones
        type: choice
        options: [stock, fast]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    env:
      ARTIFACT: ${{ inputs.candidate_artifact }}
      URL: ${{ inputs.candidate_url }}
      SHA256: ${{ inputs.candidate_sha256 }}
      BASELINE: ${{ inputs.baseline }}
      PROFILE: ${{ inputs.profile }}
      NOMAD_E2E_TIMERS: ${{ inputs.timers }}
      KNOWN_DEFECTS: ${{ inputs.known_defects }}
    steps:
      - name: Check the inputs
        run: |
          fail() { echo "::error::$1"; exit 2; }
          case ${ARTIFACT:+artifact}${URL:+url} in
          artifact) ;;
          url) [ -n "$SHA256" ] || fail "candidate_url needs candidate_sha256" ;;
          *) fail "Give exactly one of candidate_artifact and candidate_url" ;;
          esac
          [[ $SHA256 =~ ^([0-9a-fA-F]{64})?$ ]] || fail "candidate_sha256 must be 64 hexadecimal digits"
          [[ $BASELINE =~ ^v?[0-9]+\.[0-9]+\.[0-9]+[-+.[:alnum:]]*$ ]] || fail "baseline must be a version, such as 1.11.3"

      - uses: actions/checkout@v5
        with:
          # In a called workflow, the default would be the caller's repository.
          repository: ${{ inputs.harness_repository || github.repository }}
          ref: ${{ inputs.harness_ref }}
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod

      - uses: actions/download-artifact@v6
        if: inputs.candidate_artifact != ''
        with:
          name: ${{ inputs.candidate_artifact }}
          path: candidate
      - name: Verify the candidate
        run: |
          mkdir -p candidate && cd candidate
          if [ -n "$URL" ]; then curl --proto '=https' --fail --silent --show-error --location --retry 3 --output nomad --url "$URL"; fi
          [ -f nomad ] || { echo "::error::The artifact has no file named nomad"; exit 2; }
          if [ -n "$SHA256" ]; then echo "$SHA256  nomad" | sha256sum --check; fi
          if [ "$(head -c 2 nomad)" = PK ]; then mv nomad nomad.zip && unzip -q nomad.zip nomad; fi
          chmod 755 nomad

      - name: Build the harness
        run: |
          scripts/setup clusters
          go build -o nomad-e2e ./cmd/nomad-e2e
          if [ -n "$KNOWN_DEFECTS" ]; then
            printf '%s\n' "$KNOWN_DEFECTS" >known.yaml
            echo NOMAD_E2E_KNOWN=known.yaml >>"$GITHUB_ENV"
          fi

      # A run that fails is the gate's to judge: the baseline may be broken, and a failure may be accepted.
      - name: Run the baseline
        timeout-minutes: 50
        continue-on-error: true
        run: sudo --preserve-env --set-home ./nomad-e2e run --nomad "$BASELINE" --profile "$PROFILE" --out results/baseline
      - name: Run the candidate, and repeat what differs
        timeout-minutes: 220
        continue-on-error: true
        run: |
          # With no baseline to read, the candidate is still run, so that its failures are known.
          against=()
          if compgen -G 'results/baseline/*/results.json' >/dev/null; then against=(--baseline results/baseline); fi
          sudo --preserve-env --set-home ./nomad-e2e run --nomad ./candidate/nomad --profile "$PROFILE" "${against[@]}" --out results/candidate

      - name: Gate
        run: |
          sudo mkdir -p results && sudo chown -R "$USER" results
          ./nomad-e2e gate results/candidate --nomad ./candidate/nomad --baseline results/baseline --profile "$PROFILE" --markdown results/gate.md

      - name: Publish the summary
        if: always()
        run: |
          for page in results/gate.md results/candidate/summary.md; do
            if [ -f "$page" ]; then cat "$page" <(echo) >>"$GITHUB_STEP_SUMMARY"; fi
          done
      - name: Upload the reports and the evidence
        if: always()
        uses: actions/upload-artifact@v5
        with:
          name: ${{ inputs.report_artifact || 'release-gate' }}
          path: results
