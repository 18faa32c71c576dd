about: "A range may start inside another and end after it."
files:
  main.yaml: |
    name: main
    steps:
      - {id: a, run: printf a >> log}
      - {id: b, run: printf b >> log}
      - id: c
        run: printf c >> log; wc -c < log
        restart: {step: a, when: $c.json == 6}
      - {id: d, run: printf d >> log, restart: {step: b, when: "true", maxRestarts: 1}}
      - {id: show, run: cat log}
expect:
  status: "completed"
  output: "abcdbcabcd"
