# Copy to .github/workflows/, and name squadron-gen in your requirements.txt.
name: Pipelines

on: pull_request

permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install -r requirements.txt

      - name: Check the generated flows
        run: squadron compile --check --format github

      - name: Test
        if: ${{ !cancelled() }}
        run: squadron test

      # Drop --fail-on-risk if a reviewer's approval is enough for a risky change.
      - name: Say what changes
        if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: squadron diff "$BASE" --fail-on-risk >> "$GITHUB_STEP_SUMMARY"
