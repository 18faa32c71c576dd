about: "Null orders as 0; an argument that is left out does not order at all."
args: {"nothing": null, "fallback": null, "extra": 7}
files:
  main.yaml: |
    name: main
    args: {missing: {}, nothing: {}, fallback: 5}
    steps:
      - {id: a, when: $args.missing < 1, transform: ran}
      - {id: b, when: $args.nothing < 1, transform: ran}
      - {id: c, transform: "<${args.fallback}|${args.extra}>"}
expect:
  status: "completed"
  output: "<|7>"
  steps: {"a": "skipped", "b": "completed"}
