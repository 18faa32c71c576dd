# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: nightly-fix
description: Every night, mend failing tests and open a pull request once a person agrees

args:
  command: {default: python -m pytest -q, type: string, description: The command that runs the tests.}

budget: {usd: 2}

# docs/deploying.md says how to set this up on Prefect Cloud's free plan.
deploy:
  schedules:
    - cron: 0 3 * * *
  packages:
    - wheels/squadron_gen-0.2.0-py3-none-any.whl
    - pytest
  setup:
    - command -v gh || (apt-get update && apt-get install --yes gh)
  secrets:
    ANTHROPIC_API_KEY: anthropic-key
    OPENAI_API_KEY: openai-key
    GH_TOKEN: github-token
  git: {name: Nightly fix, email: nightly-fix@example.com, token: github-token}
  repository: {branch: main}

steps:
  - id: test
    run: ${args.command | raw}
    check: true
    timeout: 1200
    onError: continue

  - id: fix
    when: $test.status == "failed"
    spawn:
      agent: anthropic
      model: sonnet
      task: |
        The tests of this project fail. Find the cause and mend it in the code
        under test. Change a test only if the test itself is wrong.

        ${test.stdout}
        ${test.stderr}
    restart:
      step: test
      when: $fix.status == "completed"
      maxRestarts: 3

  - id: give-up
    when: $test.status == "failed"
    run: echo "The tests still fail." >&2; exit 1

  - id: branch
    run: git switch --quiet --create "nightly-fix-$(date +%Y%m%d-%H%M%S)"

  - id: commit
    commit: Mend the failing tests

  - id: changes
    when: $commit.json.committed
    run: git diff HEAD~1 HEAD

  - id: review
    when: $commit.json.committed
    review: {template: code, model: gpt54, diff: HEAD~1}

  - id: approve
    when: $commit.json.committed
    timeout: 72000
    gate:
      prompt: "The tests pass again, and the review says ${review.verdict}. Open a pull request?"
      preview: $changes.stdout
      items: $review.json.findings

  - id: push
    when: $approve.approved
    run: git push --quiet --set-upstream origin HEAD

  - id: pull-request
    when: $approve.approved
    run: gh pr create --title "Mend the failing tests" --body-file -
    input: $review.json.summary
