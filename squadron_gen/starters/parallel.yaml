name: parallel
description: Run two checks at once, and report on both

steps:
  - id: checks
    parallel:
      branches:
        lint:
          - id: lint
            check: true
            run: |
              echo '{"warnings": 0}'
        test:
          - id: test
            check: true
            run: |
              echo '{"passed": 12}'

  - id: report
    transform: ${test.json.passed} tests passed, with ${lint.json.warnings} warnings
