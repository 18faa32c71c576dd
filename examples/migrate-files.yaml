# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: migrate-files
description: Move test files from unittest to pytest one by one, and stop early if that goes badly

args:
  give-up-after: {default: 3, type: number, description: How many files may fail.}

steps:
  - id: files
    run: git grep --files-with-matches "import unittest" -- "*.py"

  - id: migrate
    loop:
      over: ${files.stdout | lines}
      as: file
      isolate: worktree
      maxFlagged: $args.give-up-after
      steps:
        - id: rewrite
          spawn:
            agent: anthropic
            model: sonnet
            permissions: edit
            task: |
              Rewrite ${file} from unittest to pytest, and keep every check.

              The last test run: ${test.stdout | tail(40) | default("none yet")}

        - id: test
          run: pytest -q -- ${file}
          check: true
          onError: continue
          restart: {step: rewrite, when: $test.status == "failed", maxRestarts: 1, onExhaust: fail}
