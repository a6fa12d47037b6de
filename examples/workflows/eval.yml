# Runs the cases in evals/ on four machines, and reports on them as one eval.
# Replace OWNER/agent-spaces with the repository that you get asp from.
# It spends money and runs the cases' commands, so it starts only by hand.
name: Does the set-up help?
on: workflow_dispatch
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: OWNER/agent-spaces@v0.9.0
        with:
          version: 0.9.0
          audit: false
      - run: asp harnesses install claude
      - run: asp eval dev --trust --shard ${{ matrix.shard }}/4 --json > "$RUNNER_TEMP/shard-${{ matrix.shard }}.json"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard-*.json
  report:
    needs: shard
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/agent-spaces@v0.9.0
        with:
          version: 0.9.0
          audit: false
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: asp eval --merge shard-*.json --html eval.html --fail-under 0.8
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: eval.html
