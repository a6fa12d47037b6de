name: Agent Spaces
description: Install asp, cache its store, and audit the repository's agent set-up
branding:
  icon: package
  color: blue
inputs:
  version:
    description: The release to install, such as 0.9.0
    default: latest
  download-url:
    description: Where the release's files are, if not in the releases of this action's repository
    default: ""
  working-directory:
    description: The folder that has asp-targets.toml, if there is one
    default: .
  audit:
    description: Whether to run `asp audit`
    default: "true"
  base:
    description: A git revision whose policy the audit applies too, so that a branch cannot lift its own
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  sarif:
    description: A file to write the audit's findings to
    default: ""
  test:
    description: >-
      The arguments with which to run `asp test`, such as `. --harness all`.
      Hooks and servers also need `trust`
    default: ""
  trust:
    description: >-
      Whether later steps accept the checkout's hooks, servers and other grants, as ASP_TRUST=1 does.
      Never set it for a branch that you do not trust
    default: "false"
runs:
  using: composite
  steps:
    - name: Install asp
      shell: bash
      env:
        ASP_DOWNLOAD_URL: ${{ inputs.download-url }}
        REPOSITORY: ${{ github.action_repository }}
        VERSION: ${{ inputs.version }}
      run: |
        releases=$GITHUB_SERVER_URL/$REPOSITORY/releases
        if [ "$VERSION" = latest ]; then
          url=$releases/latest/download
        else
          url=$releases/download/v${VERSION#v}
        fi
        export ASP_DOWNLOAD_URL=${ASP_DOWNLOAD_URL:-$url} ASP_PREFIX=$RUNNER_TEMP/asp
        PATH=$ASP_PREFIX/bin:$PATH sh "$GITHUB_ACTION_PATH/packaging/install.sh"
        echo "$ASP_PREFIX/bin" >> "$GITHUB_PATH"
        echo "ASP_HOME=${ASP_HOME:-$HOME/.asp}" >> "$GITHUB_ENV"
    - name: Accept the checkout's grants
      if: inputs.trust == 'true'
      shell: bash
      run: echo ASP_TRUST=1 >> "$GITHUB_ENV"
    # Only what was fetched is cached. The other folders may hold logins and the output of jobs.
    - name: Cache the store
      uses: actions/cache@v4
      with:
        path: |
          ${{ env.ASP_HOME }}/mirrors-v1
          ${{ env.ASP_HOME }}/pins-v1
          ${{ env.ASP_HOME }}/snapshots-v1
        key: asp-${{ runner.os }}-${{ hashFiles('**/asp-lock.json') }}
        restore-keys: asp-${{ runner.os }}-
    - name: Audit
      if: inputs.audit == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SARIF: ${{ inputs.sarif }}
        BASE: ${{ inputs.base }}
      run: asp audit ${BASE:+--base "$BASE"} ${SARIF:+--sarif "$SARIF"}
    - name: Test
      if: inputs.test != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGUMENTS: ${{ inputs.test }}
      run: |
        read -ra arguments <<< "${ARGUMENTS//$'\n'/ }"
        asp test --install-harness "${arguments[@]}"
