about: "The restart of a skipped step is still checked."
files:
  main.yaml: |
    name: main
    steps:
      - {id: a, run: printf a >> log}
      - {id: b, when: "false", run: printf b >> log, restart: {step: a, when: $b.skipped, maxRestarts: 1}}
      - {id: show, run: cat log}
expect:
  status: "completed"
  output: "aa"
