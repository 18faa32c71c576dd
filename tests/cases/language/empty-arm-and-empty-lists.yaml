about: "An arm with no steps still counts as taken."
files:
  main.yaml: |
    name: main
    steps:
      - id: none
        loop: {over: [], steps: []}
      - id: choice
        branch:
          conditions: [{when: "!$none.json", steps: []}]
          default: [{id: other, run: touch other}]
expect:
  status: "completed"
  steps: {"choice": "completed"}
  absent_files: ["other"]
