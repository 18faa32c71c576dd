# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: upgrade-dependencies
description: Upgrade each outdated package with the best of three attempts, and open one pull request

agent: anthropic
budget: {usd: 20}

steps:
  - id: outdated
    # Without the project's own environment, uv would list the packages of some other Python.
    run: |
      uv sync --locked --quiet
      uv pip list --outdated --exclude-editable --format json --python .venv

  - id: current
    when: $outdated.json.length == 0
    stop: Every package is up to date.

  - id: upgrades
    loop:
      over: $outdated.json
      as: package
      maxFlagged: 3
      steps:
        - id: attempts
          loop:
            over: 3
            maxConcurrent: 3
            isolate: worktree
            # An attempt whose tests fail is out. Of the others, only the best is merged.
            best: $judge.json.score
            steps:
              - id: adapt
                spawn:
                  model: sonnet
                  task: |
                    This project is moving from ${package.name} ${package.version} to ${package.latest_version}.
                    Adapt its code, and its requirement in pyproject.toml if that rules the new version out.
                    Change nothing else.

                    The tests after your last attempt: ${test.stdout | tail(40) | default("none yet")}
                    ${test.stderr | tail(20) | default("")}

              # It fails if the new version cannot be installed, too.
              - id: test
                run: uv run --upgrade-package ${package.name}==${package.latest_version} pytest -q
                check: true
                timeout: 20m
                onError: continue
                restart: {step: adapt, when: $test.status == "failed", maxRestarts: 1, onExhaust: fail}

              - id: change
                run: git diff HEAD -- . ":!uv.lock"

              - id: judge
                spawn:
                  model: opus
                  permissions: read-only
                  task: |
                    Score this move to ${package.name} ${package.latest_version} from 0 to 100.
                    The best one is complete, is small, and weakens no test.

                    ${change.stdout | default("No code had to change.")}
                  schema:
                    type: object
                    required: [score]
                    properties:
                      score: {type: number}

  # If a package is flagged, a person is asked before this step.
  - id: propose
    pullRequest:
      branch: upgrade-dependencies
      title: Upgrade dependencies
      body: |
        Upgraded: ${upgrades.passed | map("item.name") | join(", ")}

        Left as they were: ${upgrades.flagged | map("item.name") | join(", ") | default("none")}

outputs:
  upgraded: ${upgrades.passed | map("item.name")}
  failed: ${upgrades.flagged | map("item.name")}
  pullRequest: $propose.json.url
