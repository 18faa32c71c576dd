# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: mend-and-propose
description: Let an agent with no shell mend a failing test, and open a pull request once a person agrees

args:
  branch: {default: mend-tests, type: string, description: The branch to make for the pull request.}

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

  - id: mend
    budget: {usd: 2}
    spawn:
      agent: anthropic
      model: sonnet
      permissions: edit
      task: {file: prompts/mend.md}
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
      prompt: Open a pull request called "${mend.json.title}"?
      preview: $mend.json.body

  - id: propose
    pullRequest:
      branch: $args.branch
      title: $mend.json.title
      body: $mend.json.body
