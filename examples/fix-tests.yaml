# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: fix-tests
description: Let an agent mend failing tests, and commit once a person agrees

args:
  command: {default: make test, type: string, description: The command that runs the tests.}

agent: claude-code
budget: {usd: 5}

steps:
  - id: test
    run: ${args.command | raw}
    check: true
    timeout: 1200
    onError: continue

  - id: fix
    when: $test.status == "failed"
    spawn:
      model: sonnet
      task: |
        The tests of this project fail. Find the cause and mend it in the code
        under test. Change a test only if the test itself is wrong.

        `${args.command}` exited with ${test.exitCode} and printed:
        ${test.stdout}
        ${test.stderr}
    restart:
      step: test
      when: $fix.status == "completed"
      maxRestarts: 3

  - id: changes
    run: git diff

  - id: approve
    when: $test.status == "completed" && $changes.stdout
    gate:
      prompt: The tests pass. Commit these changes?
      preview: $changes.stdout
      input:
        - {name: message, label: Commit message, default: Mend the failing tests}

  - id: commit
    when: $approve.approved
    run: git commit --all --message=${approve.json.input.message}
