name: branch-per-issue
description: Fix each labelled issue on a git branch of its own, and keep those that a person approves

args:
  label: {default: small, description: The label of the issues to fix.}

steps:
  - id: open
    run: gh issue list --label ${args.label} --json number,title,body

  - id: issues
    loop:
      over: $open.json
      as: issue
      maxConcurrent: 3
      isolate:
        branch: fix-${issue.number}
        from: origin/main
        merge: false
        ifExists: skip
        setup: uv sync
      steps:
        - id: fix
          spawn: |
            Fix this issue, and add a test for it.

            ${issue.title}

            ${issue.body}
        - {id: test, run: uv run pytest -q, check: true}
        - id: approve
          gate: Keep the fix for issue ${issue.number}?
