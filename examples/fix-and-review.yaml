name: fix-and-review
description: Fix until the tests and a review pass, then ask a person

args:
  task: { required: true, type: string, description: What to fix }
  command: { default: make test, type: string, description: Runs the tests }

steps:
  - id: fix
    spawn:
      agent: anthropic
      model: sonnet
      task: |
        ${args.task}

        The last output of the tests, if they have run:
        ${test.stdout}
        ${test.stderr}

        What the last review found: ${judge.json.findings | default("nothing")}

  - id: test
    run: ${args.command | raw}
    check: true
    onError: continue

  - id: judge
    when: $test.status == "completed"
    review: { template: code, model: opus }
    restart: { step: fix, when: $judge.json.verdict != "PASS", maxRestarts: 2, onExhaust: fail }

  - id: approve
    gate:
      prompt: The tests and the review pass. Commit?
      preview: $judge.json.summary
      onReject: fail

  - id: commit
    commit: ${args.task}
