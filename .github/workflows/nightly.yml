name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      release:
        description: The version of Nomad (default the harness's own)
        type: string
      baseline:
        description: The released version to compare it with (default the variable NOMAD_BASELINE, or the harness's own)
        type: string

permissions: {}

# A run that is cancelled has little time to destroy, so the next one waits.
concurrency:
  group: nightly
  cancel-in-progress: false

jobs:
  aws:
    # A fork with no AWS account has nothing to do at night.
    if: vars.AWS_ROLE_ARN != '' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    # The steps' own limits add up to less, so destroying always gets its time.
    timeout-minutes: 230
    permissions:
      contents: read
      id-token: write
    env:
      NOMAD_E2E_RELEASE: ${{ inputs.release }}
      NOMAD_E2E_TIMERS: stock
      NOMAD_E2E_OUT: results/nightly
      TF_VAR_run_id: github-${{ github.run_id }}-${{ github.run_attempt }}
      STATE: /var/lib/nomad-e2e-nightly
      NOMAD_E2E_KNOWN: ${{ vars.NOMAD_E2E_KNOWN }}
      NOMAD_LICENSE: ${{ secrets.NOMAD_LICENSE }}
      PROFILE: release
      BASELINE: results/baseline
    steps:
      - uses: actions/checkout@v5
        timeout-minutes: 3
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        timeout-minutes: 3
        with:
          go-version-file: go.mod
          cache: false # root has caches of its own
      - name: Build
        timeout-minutes: 8
        run: sudo env "PATH=$PATH" make nightly-programs

      # Its failures are the gate's to judge.
      - name: Run the baseline on local clusters
        timeout-minutes: 40
        continue-on-error: true
        env:
          NOMAD_E2E_RELEASE: ${{ inputs.baseline || vars.NOMAD_BASELINE }}
        # A step's own time-out would leave the run going, since the runner cannot signal what root runs.
        run: sudo --preserve-env --set-home env "PATH=$PWD/.tools/bin:$PATH" timeout -s INT -k 2m 37m .tools/programs/nomad-e2e run --profile "$PROFILE" --out "$BASELINE"

      - name: Allow this runner's address alone
        timeout-minutes: 1
        run: |
          address=$(curl --ipv4 --fail --silent --show-error --retry 3 https://checkip.amazonaws.com)
          [[ $address =~ ^[0-9.]+$ ]] || { echo "::error::The runner's address is unknown"; exit 1; }
          echo "TF_VAR_allowed_cidr=$address/32" >>"$GITHUB_ENV"
      - uses: aws-actions/configure-aws-credentials@v5
        timeout-minutes: 2
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: 10800 # they must outlast the job

      - name: Remove what earlier runs have left
        timeout-minutes: 10
        run: scripts/sweep-aws

      - name: Provision, run, destroy and gate
        timeout-minutes: 122
        # As root, so that local clusters can run every scenario.
        run: sudo --preserve-env --set-home env "PATH=$PATH" make nightly ARGS="-state $STATE"

      # First, since a cancelled job has five minutes in all. GitHub signals only a step's shell, so this also stops the run.
      - name: Destroy whatever is left
        if: always()
        timeout-minutes: 27
        run: |
          [ -d "$STATE" ] || exit 0
          sudo --preserve-env --set-home env "PATH=$PWD/.tools/bin:$PATH" .tools/programs/nightly -destroy "$STATE"

      - name: Publish the summary
        if: always()
        timeout-minutes: 1
        run: |
          if [ -f "$NOMAD_E2E_OUT/summary.md" ]; then cat "$NOMAD_E2E_OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
          if [ -d results ]; then sudo chmod -R a+rX results; fi
      - name: Upload the evidence
        if: always()
        timeout-minutes: 5
        uses: actions/upload-artifact@v5
        with:
          name: nightly-${{ github.run_attempt }}
          path: results

  explore:
    if: github.repository == 'nomade2e/nomad-e2e' || github.event_name == 'workflow_dispatch'
    permissions:
      contents: read
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    env:
      NOMAD_E2E_RELEASE: ${{ inputs.release }}
      NOMAD_E2E_OUT: results/explore
      SEED: ${{ github.run_id }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Build
        run: scripts/setup clusters runtimes && go build -o nomad-e2e ./cmd/nomad-e2e

      - name: Explore with a new seed
        run: sudo --preserve-env --set-home ./nomad-e2e explore --seed "$SEED" --for 1h

      - name: Publish the summary
        if: always()
        run: |
          [ -f "$NOMAD_E2E_OUT/summary.md" ] || exit 0
          sudo chown -R "$USER" results
          cat "$NOMAD_E2E_OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"
      - name: Upload the findings
        if: always()
        uses: actions/upload-artifact@v5
        with:
          name: explore-${{ github.run_attempt }}
          path: ${{ env.NOMAD_E2E_OUT }}
