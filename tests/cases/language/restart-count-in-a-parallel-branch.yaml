about: "The count does not reset when the parallel step runs again."
files:
  main.yaml: |
    name: main
    steps:
      - id: both
        restart: {step: both, when: "true", maxRestarts: 1}
        parallel:
          branches:
            only: [{id: a, run: printf a >> log, restart: {step: a, when: "true", maxRestarts: 2}}]
      - {id: show, run: cat log}
expect:
  status: "completed"
  output: "aaaa"
