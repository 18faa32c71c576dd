name: schema
onErorr: skip
args:
  count: {type: number, default: many}
steps:
  - id: a
    run: echo
    retry: 0
    timeout: soon
    stdin: $b.json
  - id: b
    parallel: {maxConcurrent: 0, merge: objects, failFast: no}
  - id: c
    type: run
  - run: echo
  - just text
  - id: d
    spawn:
      task: Go
      model: {model}
  - id: e
    loop: {over: some words, steps: []}
  - id: f
    run:
