about: "Text goes in as it is, and data as JSON."
files:
  main.yaml: |
    name: main
    args:
      data: {default: {a: [1, é]}}
    steps:
      - {id: a, input: $args.data, run: cat}
      - {id: b, input: "got ${a.stdout}", run: cat}
expect:
  status: "completed"
  output: "got {\"a\":[1,\"é\"]}"
