about: "A running step finishes, and nothing starts after it."
files:
  main.yaml: |
    name: main
    steps:
      - id: all
        parallel:
          branches:
            slow:
              - {id: a, run: "touch began; until test -f failed; do sleep 0.05; done; sleep 0.5"}
              - {id: b, transform: late}
            bad: [{id: c, run: "until test -f began; do sleep 0.05; done; touch failed; exit 1"}]
expect:
  status: "failed"
  steps: {"a": "completed", "b": null}
