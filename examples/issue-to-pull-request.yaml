# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: issue-to-pull-request
description: Fix a labelled issue, revise until CI passes and a person approves the pull request, and merge it

args:
  number: {required: true, type: integer, description: The number of the issue.}

deploy:
  triggers:
    - {forge: issue.labeled, label: agent}
    - {forge: comment, command: /fix}
  # Each run starts from the head of this branch, and not from the deployed commit.
  repository: {branch: main}

steps:
  - id: issue
    issue: $args.number

  - id: fix
    spawn:
      agent: anthropic
      model: sonnet
      permissions: edit
      task: |
        Resolve this issue: ${issue.json.title}

        ${issue.json.body | truncate(4000)}

        What CI said of your last attempt: ${checks.stdout | default("nothing")}
        What the reviewer said of it: ${approve.comment | default("nothing")}

  - id: open
    pullRequest:
      branch: issue-${args.number}
      title: ${issue.json.title}
      body: "Closes #${args.number}"

  - id: checks
    wait: {checks: $open, timeout: 2h}
    onError: continue
    restart: {step: fix, when: $checks.status == "failed", maxRestarts: 2, onExhaust: fail}

  - id: approve
    gate:
      prompt: Merge this? It has cost ${run.costUsd} dollars.
      pullRequest: $open
    restart: {step: fix, when: "!$approve.approved", maxRestarts: 3, onExhaust: fail}

  - id: merge
    merge: $open

finally:
  - id: tell
    when: $run.status == "failed"
    onError: continue
    comment:
      number: $args.number
      body: The agent gave up. ${run.error | truncate(500)}
