# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: fix-tests
description: Let an agent fix failing tests, and commit once a person agrees

args:
  command: {default: make test, type: string, description: The command that runs the tests.}

agent: claude-code
budget: {usd: 5}

steps:
  - id: test
    run: ${args.command | raw}
    timeout: 20m
    onError: continue

  - id: healthy
    when: $test.status == "completed"
    stop: The tests pass already.

  - id: fix
    spawn:
      model: sonnet
      task: |
        The tests of this project fail. Find the cause and fix it in the code
        under test. Change a test only if the test itself is wrong.

        What they printed at first:
        ${test.stdout}
        ${test.stderr}

        The tests after your last attempt: ${retest.stdout | default("none yet")}

  - id: retest
    run: ${args.command | raw}
    check: true
    timeout: 20m
    onError: continue
    restart: {step: fix, when: $retest.status == "failed", maxRestarts: 2, onExhaust: fail}

  - id: approve
    gate:
      prompt: The tests pass. Commit these changes?
      input:
        - {name: message, label: Commit message, default: Fix the failing tests}

  - id: commit
    commit: ${approve.json.input.message}
