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

      - name: Say what breaks the policy
        if: ${{ !cancelled() }}
        run: |
          found=$(squadron validate 2>&1 >/dev/null) || status=$?
          printf '## Policy and checks\n\n' >> "$GITHUB_STEP_SUMMARY"
          printf '%s\n\n' "${found:-Every pipeline passes.}" | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
          exit "${status:-0}"

      - name: Test
        if: ${{ !cancelled() }}
        run: squadron test

      # Drop --fail-on-risk if a reviewer's approval is enough for a risky change.
      - name: Say what changes
        if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          # Where the runs are recorded. Without these, the backtest finds none.
          PREFECT_API_URL: ${{ secrets.PREFECT_API_URL }}
          PREFECT_API_KEY: ${{ secrets.PREFECT_API_KEY }}
        run: squadron diff "$BASE" --runs 20 --fail-on-risk >> "$GITHUB_STEP_SUMMARY"
