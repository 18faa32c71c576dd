about: "A failure fails a concurrent loop, and later turns never start."
files:
  main.yaml: |
    name: main
    steps:
      - id: each
        loop:
          over: [1, 1, 0]
          maxConcurrent: 2
          steps:
            - id: a
              run: touch seen-${index}; exit ${item}
expect:
  status: "failed"
  absent_files: ["seen-2"]
