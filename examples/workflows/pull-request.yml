# Audits the agent set-up of a pull request, and says in a comment what it changes.
# No step needs the grants of the branch, so do not add `trust: true`.
# Replace OWNER/agent-spaces with the repository that you get asp from.
name: Agent set-up
# It has no `paths`, since a hook's script or an agent's instructions may lie in any folder.
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/agent-spaces@v0.9.0
        with:
          version: 0.9.0
      - name: Describe the change
        if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          status=0
          asp diff --base "$BASE" --format markdown > "$RUNNER_TEMP/comment.md" || status=$?
          # The comment on an earlier push must not stand for this one.
          if [ "$status" != 0 ]; then
            echo '**The agent set-up of this branch cannot be read.** The log of the job says why.' > "$RUNNER_TEMP/comment.md"
          fi
          cat "$RUNNER_TEMP/comment.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      # A fork's pull request has no right to comment, so there the summary has to do.
      - name: Comment
        if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          # A request that leaves the set-up alone gets no new comment.
          if grep -qx 'Nothing changes.' "$RUNNER_TEMP/comment.md"; then
            gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/comment.md" --edit-last || echo "No comment was updated."
          else
            gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/comment.md" --edit-last --create-if-none
          fi
