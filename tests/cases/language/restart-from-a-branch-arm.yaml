about: "A restart leaves the arms around it, and the rest of them does not run."
files:
  main.yaml: |
    name: main
    steps:
      - {id: a, run: printf a >> log}
      - id: outer
        branch:
          conditions:
            - when: "true"
              steps:
                - id: inner
                  branch:
                    conditions: []
                    default:
                      - {id: b, run: printf b >> log, restart: {step: a, when: "true", maxRestarts: 2}}
                      - {id: c, run: printf c >> log}
                - {id: d, run: printf d >> log}
      - {id: show, run: cat log}
expect:
  status: "completed"
  output: "abababcd"
