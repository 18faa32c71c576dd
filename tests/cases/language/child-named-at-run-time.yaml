about: "The file is compiled when its step runs, relative to the caller."
files:
  main.yaml: |
    name: main
    args: {stage: one}
    steps:
      - id: call
        pipeline:
          file: sub/${args.stage}.yaml
          args: {the-name: two}
  sub/one.yaml: |
    name: one
    args: {the-name: {required: true}}
    steps:
      - id: call
        pipeline: ${args.the-name}.yaml
  sub/two.yaml: |
    name: two
    steps: [{id: a, run: echo leaf}]
expect:
  status: "completed"
  output: "leaf"
