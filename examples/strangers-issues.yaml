# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: strangers-issues
description: Sort an issue that anyone wrote, fix it in the sandbox if it is a bug, and merge after a review
budget: {usd: 5}

args:
  number: {required: true, type: integer, description: The number of the issue.}

deploy:
  # Anyone may write the issue, but only a maintainer's label spends money on it.
  triggers: [{forge: issue.labeled, label: agent}]
  repository: {branch: main}

steps:
  - id: issue
    issue: {number: $args.number, from: anyone}

  - id: triage
    spawn:
      agent: anthropic
      model: sonnet
      permissions: read-only
      task: |
        Say whether this issue reports a bug in this project, asks for a feature, or is a question.
        Unless it is a bug, also write a short answer to its author.

        ${issue.json.title}

        ${issue.json.body | truncate(8000)}
      schema:
        type: object
        additionalProperties: false
        required: [kind, answer]
        properties:
          kind: {enum: [bug, feature, question]}
          answer: {type: string}

  - id: answer
    when: $triage.json.kind != "bug"
    comment: {number: $args.number, body: "${triage.json.answer}"}

  - id: repair
    when: $triage.json.kind == "bug"
    steps:
      - id: fix
        spawn:
          agent: anthropic
          model: sonnet
          permissions: sandboxed
          task: |
            Fix this bug, and add a test for it: ${issue.json.title}

            ${issue.json.body | truncate(8000)}

            What the tests last printed: ${test.stdout | tail(60) | default("nothing")}
            What the reviewer said: ${approve.comment | default("nothing")}

      # It runs what the agent wrote, so it has no secret and no network.
      - id: test
        run: python -m pytest -q
        permissions: sandboxed
        check: true
        onError: continue
        restart: {step: fix, when: $test.status == "failed", maxRestarts: 2, onExhaust: fail}

      - id: open
        pullRequest:
          branch: issue-${args.number}
          title: ${issue.json.title}
          body: "Closes #${args.number}\n\nAn agent wrote this from an outsider's text, so read every line."

      - id: approve
        gate: {prompt: "Merge this?", pullRequest: $open}
        restart: {step: fix, when: "!$approve.approved", maxRestarts: 2, onExhaust: fail}

      - id: merge
        merge: $open
