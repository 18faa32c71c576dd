about: "The pipeline's onError applies to the container, not inside it."
files:
  main.yaml: |
    name: main
    onError: skip
    steps:
      - id: each
        loop:
          over: 2
          steps:
            - {id: bad, run: exit 1}
            - {id: next, run: touch next}
      - {id: strict, run: exit 2, onError: fail}
      - {id: later, run: touch later}
expect:
  status: "failed"
  error: "exit 2"
  steps: {"each": "skipped", "bad_0": "failed", "bad_1": null}
  absent_files: ["next", "later"]
