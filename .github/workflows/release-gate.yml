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
    secrets:
      harness_token:
        description: A token that may read harness_repository, if that is private
      nomad_license:
        description: The licence, if the candidate or the baseline is Nomad Enterprise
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

env:
  BASELINE: ${{ inputs.baseline }}
  PROFILE: ${{ inputs.profile }}
  NOMAD_E2E_TIMERS: ${{ inputs.timers }}
  NOMAD_E2E_KNOWN: ${{ inputs.known_defects != '' && 'tools/known.yaml' || '' }}
  REPORT: ${{ inputs.report_artifact || 'release-gate' }}

jobs:
  # The shards and the gate all get the same harness and the same candidate from here.
  prepare:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      ARTIFACT: ${{ inputs.candidate_artifact }}
      URL: ${{ inputs.candidate_url }}
      SHA256: ${{ inputs.candidate_sha256 }}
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
          token: ${{ secrets.harness_token || github.token }}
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
          mkdir -p tools/scripts && cp candidate/nomad tools/ && cp scripts/setup tools/scripts/
          go build -o tools/nomad-e2e ./cmd/nomad-e2e
          printf '%s\n' "$KNOWN_DEFECTS" >tools/known.yaml
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ env.REPORT }}-tools
          path: tools
          retention-days: 1
          overwrite: true

  run:
    name: shard ${{ matrix.shard }}
    needs: prepare
    runs-on: ubuntu-24.04
    timeout-minutes: 170
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      OUT: results/${{ matrix.shard }}
      NOMAD_LICENSE: ${{ secrets.nomad_license }}
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: ${{ env.REPORT }}-tools
          path: tools
      - name: Install what clusters need
        run: chmod 755 tools/nomad tools/nomad-e2e tools/scripts/setup && tools/scripts/setup clusters runtimes

      # A run that fails is the gate's to judge: the baseline may be broken, and a failure may be accepted.
      # A step's own time-out would leave the run going, since the runner cannot signal what root runs.
      - name: Run the baseline
        continue-on-error: true
        run: sudo --preserve-env --set-home timeout -s INT -k 2m 30m tools/nomad-e2e run --nomad "$BASELINE" --profile "$PROFILE" --shard "$SHARD" --out "$OUT/baseline"
      - name: Run the candidate, and repeat what differs
        continue-on-error: true
        run: |
          # With no baseline to read, the candidate is still run, so that its failures are known.
          against=()
          if compgen -G "$OUT/baseline/*/results.json" >/dev/null; then against=(--baseline "$OUT/baseline"); fi
          sudo --preserve-env --set-home timeout -s INT -k 2m 120m tools/nomad-e2e run --nomad tools/nomad --profile "$PROFILE" --shard "$SHARD" "${against[@]}" --out "$OUT/candidate"

      - name: Hand the results over
        if: always()
        run: sudo mkdir -p results && sudo chown -R "$USER" results
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: ${{ env.REPORT }}-shard-${{ matrix.shard }}
          path: results
          retention-days: 1
          overwrite: true

  gate:
    needs: [prepare, run]
    # A shard that was lost leaves no verdict, which the gate must be there to say.
    if: ${{ !cancelled() && needs.prepare.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: ${{ env.REPORT }}-tools
          path: tools
      - uses: actions/download-artifact@v6
        with:
          pattern: ${{ env.REPORT }}-shard-*
          merge-multiple: true
          path: shards

      - name: Gate
        run: |
          chmod 755 tools/nomad tools/nomad-e2e
          mkdir -p results/baseline results/candidate
          for folder in shards/*/*; do
            if [ -d "$folder" ]; then mv "$folder" "results/$(basename "$folder")/$(basename "$(dirname "$folder")")"; fi
          done
          tools/nomad-e2e gate results/candidate --nomad tools/nomad --baseline results/baseline --profile "$PROFILE" --markdown results/gate.md

      - name: Publish the summary
        if: always()
        run: |
          for page in results/gate.md results/candidate/*/summary.md; do
            if [ -f "$page" ]; then cat "$page" <(echo) >>"$GITHUB_STEP_SUMMARY"; fi
          done
      - name: Upload the reports and the evidence
        if: always()
        uses: actions/upload-artifact@v5
        with:
          name: ${{ env.REPORT }}
          path: results
