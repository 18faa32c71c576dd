# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: migrate-files
description: Move test files from unittest to pytest one by one, and stop early if that goes badly

args:
  give-up-after: {default: 3, type: number, description: How many files may fail.}

steps:
  - id: files
    run: git grep --files-with-matches "import unittest" -- "*.py"

  - each:
      name: migrate
      source: ${files.stdout | lines}
      as: file
      isolate: worktree
      max_flagged: ${args.give-up-after}
      steps:
        - loop:
            name: attempts
            max: 2
            until: $test.status == "completed"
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
