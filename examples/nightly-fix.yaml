# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: nightly-fix
description: Every night, fix failing tests and open a pull request once a person agrees

args:
  command: {default: python -m pytest -q, type: string, description: The command that runs the tests.}

budget: {usd: 2}

# docs/reference/cloud.md says how to set this up on Prefect Cloud's free plan.
deploy:
  schedules:
    - cron: 0 3 * * *
  packages:
    - wheels/squadron_gen-0.2.0-py3-none-any.whl
    - pytest
  secrets:
    ANTHROPIC_API_KEY: anthropic-key
    OPENAI_API_KEY: openai-key
    GITHUB_TOKEN: github-token
  git: {name: Nightly fix, email: nightly-fix@example.com}
  repository: {branch: main}

steps:
  - id: before
    run: ${args.command | raw}
    timeout: 20m
    onError: continue

  - id: healthy
    when: $before.status == "completed"
    stop: The tests pass.

  - id: fix
    spawn:
      agent: anthropic
      model: sonnet
      task: |
        The tests of this project fail. Find the cause and fix it in the code
        under test. Change a test only if the test itself is wrong.

        ${before.stdout}
        ${before.stderr}

        The tests after your last attempt: ${test.stdout | default("none yet")}

  - id: test
    run: ${args.command | raw}
    check: true
    timeout: 20m
    onError: continue
    restart: {step: fix, when: $test.status == "failed", maxRestarts: 2, onExhaust: fail}

  - id: review
    review: {template: code, model: gpt54}

  - id: approve
    timeout: 20h
    gate:
      prompt: "The tests pass again, and the review says ${review.verdict}. Open a pull request?"
      items: $review.json.findings

  - id: pull-request
    pullRequest:
      branch: nightly-fix
      title: Fix the failing tests
      body: $review.json.summary
