about: "A declared type is checked when the value is known."
files:
  main.yaml: |
    name: main
    steps:
      - {id: a, run: echo many}
      - id: call
        pipeline: {file: child.yaml, args: {n: $a.json}}
  child.yaml: |
    name: child
    args: {n: {type: number, required: true}}
    steps: []
expect:
  status: "failed"
  error: "\"n\" of \"call\" must be a number"
