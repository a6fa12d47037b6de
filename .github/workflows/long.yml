# The tests that draw random input, with more rounds than CI has time for and a new seed each night.
name: Long tests
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a run to repeat
permissions:
  contents: read
jobs:
  long:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      PROPTEST_CASES: 100000
      PROPTEST_RNG_SEED: ${{ inputs.seed || github.run_id }}
      ASP_TEST_SEED: ${{ inputs.seed || github.run_id }}
      ASP_TEST_LONG: 1
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: echo "The seed is $PROPTEST_RNG_SEED." >> "$GITHUB_STEP_SUMMARY"
      - run: cargo test --locked --lib
      - run: cargo test --locked --test it faults
