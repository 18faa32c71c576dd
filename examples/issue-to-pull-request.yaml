# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: issue-to-pull-request
description: Mend an issue in a worktree, revise until a person agrees, open a pull request and wait for its checks

args:
  issue: {required: true, type: integer, description: The number of the issue.}
  every: {default: 1m, type: string, description: How often to ask for the checks.}

steps:
  - id: issue
    run: gh issue view ${args.issue} --json title,body

  - id: worktree
    run: |
      git worktree add --quiet -b issue-${args.issue} ../squadron-${run.id}
      git rev-parse HEAD

  - id: mend
    cwd: ../squadron-${run.id}
    spawn:
      agent: anthropic
      model: sonnet
      permissions: edit
      task: |
        Resolve this issue: ${issue.json.title}

        ${issue.json.body | truncate(4000)}

        What the reviewer said of your last attempt: ${approve.comment | default("there was none")}

  - id: commit
    cwd: ../squadron-${run.id}
    commit: ${issue.json.title}

  - id: changes
    cwd: ../squadron-${run.id}
    run: git diff ${worktree.stdout} HEAD

  - id: approve
    gate:
      prompt: Open a pull request with this change? It has cost ${run.costUsd} dollars.
      preview: $changes.stdout
    restart: {step: mend, when: "!$approve.approved", maxRestarts: 3, onExhaust: fail}

  - id: open
    cwd: ../squadron-${run.id}
    run: |
      git push --quiet --set-upstream origin HEAD
      gh pr create --title=${issue.json.title} --body="Closes #${args.issue}. Made by ${run.url}"

  - id: checks
    wait:
      until: gh pr checks ${open.stdout | lines | last}
      every: ${args.every}
      timeout: 2h

finally:
  - id: tell
    when: $run.status == "failed"
    onError: continue
    run: gh issue comment ${args.issue} --body="The agent gave up. ${run.error | truncate(500)}"

  # After a failure it stays, so that the run can be resumed.
  - id: remove
    when: $run.status != "failed" && $worktree.status == "completed"
    run: git worktree remove --force ../squadron-${run.id}
