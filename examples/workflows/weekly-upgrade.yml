# Opens a pull request each week that moves the spaces to their newest versions.
# Replace OWNER/agent-spaces with the repository that you get asp from.
name: Upgrade the agent set-up
on:
  schedule:
    - cron: "0 6 * * 1"
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
jobs:
  upgrade:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/agent-spaces@v0.9.0
        with:
          version: 0.9.0
          audit: false
      - name: Upgrade
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # Under a policy's minimum_age, earlier runs have left their sightings on the branch.
          if [ -n "$(git ls-remote --heads origin asp-upgrade)" ]; then
            git fetch origin asp-upgrade
            if [ -n "$(git ls-tree FETCH_HEAD asp-seen.json)" ]; then git checkout FETCH_HEAD -- asp-seen.json; fi
          fi
          # With [sync], an upgrade writes the default branch's hooks and servers, which needs consent.
          asp upgrade --trust
          # The job fails only at its end. Otherwise the fix for a yanked release would wait for ever.
          audit=0
          asp audit --base HEAD || audit=$?
          git add --all
          if git diff --cached --quiet; then exit "$audit"; fi
          asp diff --base HEAD --format markdown > "$RUNNER_TEMP/body.md"
          if [ "$audit" != 0 ]; then printf '\n**The audit fails.** The log of the job says why.\n' >> "$RUNNER_TEMP/body.md"; fi

          git switch --create asp-upgrade
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Upgrade the agent set-up"
          git push --force origin asp-upgrade
          if [ -n "$(gh pr list --head asp-upgrade --json number --jq '.[].number')" ]; then
            gh pr edit asp-upgrade --body-file "$RUNNER_TEMP/body.md"
          elif ! git diff --quiet HEAD~ HEAD -- . ':!asp-seen.json'; then
            gh pr create --head asp-upgrade --title "Upgrade the agent set-up" --body-file "$RUNNER_TEMP/body.md"
          fi
          exit "$audit"
