# Runs `squadron watch --once` when something happens to an issue or a pull request.
#
# Keep the secrets in the environment "squadron", and let only the default branch use it.
# Any branch can read a repository's own secrets, by adding a workflow.
name: squadron watch

on:
  issues:
    types: [labeled, closed]
  issue_comment:
    types: [created]
  pull_request:
    types: [opened, synchronize, closed]
  pull_request_review:
    types: [submitted]
  status:
  check_suite:
    types: [completed]
  workflow_run:
    workflows: [CI] # The names of the workflows that check pull requests.
    types: [completed]
  # For whatever no event brought: a fork's reviews, or news for a run that was busy.
  schedule:
    - cron: "13,43 * * * *"
  workflow_dispatch:

permissions: {}

jobs:
  # For these two events, GitHub runs the pull request's own copy of this file. So this job
  # has no secrets and no checkout. It only starts the default branch's copy.
  relay:
    if: >-
      startsWith(github.event_name, 'pull_request')
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 2
    permissions:
      actions: write
    steps:
      - run: gh workflow run squadron-watch.yml --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}

  watch:
    if: ${{ !startsWith(github.event_name, 'pull_request') && github.event.state != 'pending' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment: squadron
    concurrency: squadron-watch
    permissions:
      contents: read
    steps:
      # The default branch, never a pull request's.
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Or: pip install "squadron-gen @ git+https://HOST/PATH@COMMIT"
      - run: pip install wheels/squadron_gen-*.whl
      - run: squadron watch --once
        env:
          PREFECT_API_URL: ${{ secrets.PREFECT_API_URL }}
          PREFECT_API_KEY: ${{ secrets.PREFECT_API_KEY }}
          # The token that the runs have. It is not needed if a Secret block holds that.
          GITHUB_TOKEN: ${{ secrets.SQUADRON_BOT_TOKEN }}
