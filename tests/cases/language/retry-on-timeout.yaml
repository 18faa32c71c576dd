about: "A timeout's message can be matched."
files:
  main.yaml: |
    name: main
    steps:
      - id: a
        timeout: 0.5
        retry: {max: 2, delayMs: 1, retryOn: [timeout]}
        run: if test -f once; then echo second; else touch once; sleep 30; fi
expect:
  status: "completed"
  output: "second"
