about: "onError on an inner step lets the next one read why it failed."
files:
  main.yaml: |
    name: main
    steps:
      - id: checks
        parallel:
          branches:
            only:
              - {id: test, run: echo out; echo err >&2; exit 3, onError: continue}
              - id: why
                transform: "${test.exitCode} ${test.stdout} ${test.stderr} [${test.json}] ${test.error}"
expect:
  status: "completed"
  output: {"only": "3 out err [] Command failed (exit 3): err"}
  steps: {"test": "failed", "checks": "completed"}
