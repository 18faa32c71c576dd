about: "An inner range's count never resets when the outer range repeats."
files:
  main.yaml: |
    name: main
    steps:
      - {id: a, run: printf a >> log}
      - {id: b, run: printf b >> log}
      - {id: c, run: printf c >> log, restart: {step: b, when: "true", maxRestarts: 1}}
      - {id: d, run: printf d >> log, restart: {step: a, when: "true", maxRestarts: 1}}
      - {id: show, run: cat log}
expect:
  status: "completed"
  output: "abcbcdabcd"
