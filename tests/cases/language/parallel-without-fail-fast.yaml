about: "A failed branch stops and adds nothing; the step completes."
files:
  main.yaml: |
    name: main
    steps:
      - id: all
        parallel:
          failFast: false
          merge: array
          branches:
            bad: [{id: a, run: exit 1}, {id: b, run: touch b}]
            good: [{id: c, run: echo 1}]
            idle: [{id: d, when: "false", run: echo 2}]
expect:
  status: "completed"
  output: [1, null]
  absent_files: ["b"]
