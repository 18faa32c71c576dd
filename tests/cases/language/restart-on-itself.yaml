about: "A step may be its own target."
files:
  main.yaml: |
    name: main
    steps:
      - {id: a, run: printf a >> log, restart: a}
      - {id: show, run: cat log}
expect:
  status: "completed"
  output: "aaaa"
