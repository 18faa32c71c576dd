about: "Each turn has its own count."
files:
  main.yaml: |
    name: main
    steps:
      - id: each
        loop:
          over: [x, y]
          steps:
            - id: a
              run: printf ${item} >> log
              restart: {step: a, when: "true", maxRestarts: 1}
      - {id: show, run: cat log}
expect:
  status: "completed"
  output: "xxyy"
