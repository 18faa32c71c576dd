name: issue
description: Take a labelled issue through CI and a review to a merged pull request
agent: claude-code
budget: {usd: 10}
# For a forge other than github.com:
# forge: {kind: gitea, url: "https://git.example.com"}

args:
  number: {type: integer, required: true, description: The number of the issue}

deploy:
  triggers: [{forge: issue.labeled, label: agent}]
  # Each run starts from the head of this branch, and not from the deployed commit.
  repository: {branch: main}

steps:
  - id: issue
    issue: $args.number

  - id: fix
    spawn:
      task: |
        Resolve this issue: ${issue.json.title}

        ${issue.json.body}

        Its comments: ${issue.json.comments}
        What CI said of your last attempt, if there was one: ${ci.stdout}
        What the reviewer asked for, if anything: ${ok.comment}

  - id: test
    run: pytest
    check: true

  - id: pr
    pullRequest:
      branch: agent/${args.number}
      title: ${issue.json.title}
      body: "Closes #${args.number}"

  - id: ci
    wait: {checks: $pr}
    onError: continue
    restart: {step: fix, when: $ci.status == "failed", onExhaust: fail}

  - id: ok
    gate: {prompt: Merge this?, pullRequest: $pr}
    restart: {step: fix, when: "!$ok.approved", onExhaust: fail}

  - id: merge
    merge: $pr
