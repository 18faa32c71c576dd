name: pr-review
description: Review each new head of a pull request, and post the findings once
agent: claude-code
budget: {usd: 3}
# For a forge other than github.com:
# forge: {kind: gitea, url: "https://git.example.com"}

args:
  number: {type: integer, required: true, description: The number of the pull request}

deploy:
  triggers:
    - {forge: pull_request.updated}
    - {forge: comment, command: /review}
  # Each run starts from the head of this branch, and not from the deployed commit.
  repository: {branch: main}

steps:
  - id: pr
    issue: $args.number

  - id: not-a-pull-request
    when: "!$pr.json.isPullRequest"
    stop: "#${args.number} is an issue, so there is nothing to review."

  # The change is only read. None of it is checked out or run.
  - id: change
    run: |
      git fetch --quiet origin refs/heads/${pr.json.base} refs/pull/${args.number}/head
      git diff FETCH_HEAD...${pr.json.commit}

  - id: review
    permissions: read-only
    spawn:
      task: |
        Review the pull request "${pr.json.title}". The files here do not have its change.

        ${pr.json.body}

        List each fault that you are sure of, with its file and line, the worst first.
        If there is none, say so in one sentence. This is the change:

        ${change.stdout}

  - id: post
    comment:
      number: $args.number
      body: "Review of ${pr.json.commit}\n\n${review.output}"
