about: "A container reruns whole, and its timeout ends the command inside."
files:
  main.yaml: |
    name: main
    onError: continue
    steps:
      - id: flaky
        retry: {maxAttempts: 3, delayMs: 1}
        parallel:
          branches:
            only:
              - {id: a, run: printf a >> log}
              - {id: b, run: test $(wc -c < log) -ge 2}
      - id: slow
        timeout: 0.3
        loop:
          over: 2
          steps:
            - {id: c, run: sleep 30, onError: continue}
            - {id: d, run: touch d}
      - id: show
        run: printf '%s %s' "$(cat log)" ${slow.error}
expect:
  status: "completed"
  output: "aa \"slow\" timed out after 0.3 s (timeout)"
  steps: {"flaky": "completed", "slow": "failed"}
  absent_files: ["d"]
