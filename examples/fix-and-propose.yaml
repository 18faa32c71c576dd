# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: fix-and-propose
description: Let an agent with no shell fix a failing test, and open a pull request once a person agrees

args:
  branch: {default: fix-tests, type: string, description: The branch to make for the pull request.}

tools:
  run-tests:
    description: Run one test file, or all the tests in a folder
    args:
      path: {type: string, required: true}
    run: pytest -q -- ${path}

steps:
  - id: before
    run: pytest -q
    onError: continue

  - id: healthy
    when: $before.status == "completed"
    stop: The tests pass already.

  - id: fix
    budget: {usd: 2}
    spawn:
      agent: anthropic
      model: sonnet
      permissions: edit
      task: {file: prompts/fix.md}
      tools: [run-tests]
      maxTurns: 30
      schema:
        type: object
        required: [title, body]
        properties:
          title: {type: string}
          body: {type: string}

  - id: test
    run: pytest -q
    check: true

  - id: approve
    gate:
      prompt: Open a pull request called "${fix.json.title}"?
      preview: $fix.json.body

  - id: propose
    pullRequest:
      branch: $args.branch
      title: $fix.json.title
      body: $fix.json.body
