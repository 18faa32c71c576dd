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

  open-pr:
    description: Commit the changed files on a new branch, and open a pull request
    args:
      title: {type: string, required: true}
      body: {type: string, required: true, description: "What was wrong, and how it was mended"}
    run: |
      git switch --create ${args.branch}
      git commit --all --message=${title}
      git push --set-upstream origin HEAD
      gh pr create --title=${title} --body=${body}
    confirm: true

steps:
  - id: test
    run: pytest -q
    check: true
    onError: continue

  - id: mend
    when: $test.status == "failed"
    budget: {usd: 2}
    spawn:
      agent: anthropic
      model: sonnet
      permissions: edit
      task: {file: prompts/mend.md}
      tools: [run-tests, open-pr]
      maxTurns: 30
