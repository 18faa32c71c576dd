# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: branch-per-issue
description: Sort the labelled issues, and fix each bug on a branch of its own with a pull request

args:
  label: {default: triage, type: string, description: The label of the issues to look at.}

agent: anthropic

steps:
  - id: open
    issue: {label: $args.label}

  - id: idle
    when: $open.json.length == 0
    stop: No open issue has the label ${args.label}.

  - id: issues
    loop:
      over: $open.json
      as: number
      maxConcurrent: 3
      onItemError: continue
      # An issue that has its branch from an earlier run is passed over.
      isolate:
        branch: fix-${number}
        from: origin/main
        merge: false
        ifExists: skip
      steps:
        - id: issue
          issue: $number

        - id: triage
          spawn:
            model: haiku
            permissions: read-only
            task: |
              Is this issue a bug in this project, a request or a question?

              ${issue.json.title}

              ${issue.json.body}
            schema:
              type: object
              required: [kind]
              properties:
                kind: {enum: [bug, request, question]}

        - id: repair
          when: $triage.json.kind == "bug"
          budget: {usd: 2}
          steps:
            - id: fix
              spawn:
                model: sonnet
                task: |
                  Fix this bug, and add a test for it.

                  ${issue.json.title}

                  ${issue.json.body}

                  The tests after your last attempt: ${test.stdout | tail(40) | default("none yet")}

            - id: test
              run: pytest -q
              check: true
              onError: continue
              restart: {step: fix, when: $test.status == "failed", maxRestarts: 1, onExhaust: fail}

            - id: propose
              pullRequest:
                branch: fix-${number}
                title: ${issue.json.title}
                body: "Closes #${number}"

        - id: result
          transform: {number: $number, kind: $triage.json.kind, pullRequest: $propose.json.url}

outputs:
  sorted: ${issues.passed | map("output")}
  failed: ${issues.flagged | map("item")}
