# Posts the status roost/band and runs the guards, with no instance. Copy it to .github/workflows.
# Set the variables ROOST_GIT and ROOST_REV to Nightroost's repository and a commit of it, and ROOST_FOUNDERS to logins
# with commas between. Nothing of the pull request's is checked out or run.
name: roost
on:
  pull_request_target:
  pull_request_review:
  merge_group:
permissions:
  contents: read
  pull-requests: read
  statuses: write
jobs:
  roost:
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
      HEAD: ${{ github.event.pull_request.head.sha || github.event.merge_group.head_sha }}
      NUMBER: ${{ github.event.pull_request.number }}
      FOUNDERS: ${{ vars.ROOST_FOUNDERS }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.BASE }}
          fetch-depth: 0
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/roost
          key: roost-${{ runner.os }}-${{ vars.ROOST_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        working-directory: ${{ runner.temp }}
        env:
          ROOST_GIT: ${{ vars.ROOST_GIT }}
          ROOST_REV: ${{ vars.ROOST_REV }}
        run: cargo install --locked --git "$ROOST_GIT" --rev "$ROOST_REV" --bin roost nightroost
      - name: band
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git fetch --quiet origin "$HEAD"
          # What is in the merge queue was approved as a pull request.
          approvers=$FOUNDERS
          if [ -n "$NUMBER" ]; then
            approvers=$(gh api --paginate --slurp "repos/$GITHUB_REPOSITORY/pulls/$NUMBER/reviews" | jq -r '
              [.[][] | select(.state != "COMMENTED")] | group_by(.user.login) | map(last)
              | map(select(.state == "APPROVED" and .commit_id == env.HEAD) | .user.login) | join(",")')
          fi
          state=success
          roost band --base "$BASE" --head "$HEAD" --check --founders "$FOUNDERS" --approved-by "$approvers" >"$RUNNER_TEMP/band" || state=pending
          gh api --silent "repos/$GITHUB_REPOSITORY/statuses/$HEAD" -f context=roost/band -f state="$state" -f description="$(head -1 "$RUNNER_TEMP/band")"
      - name: guards
        run: roost guard --base "$BASE" --head "$HEAD"
