name: shell-quoting
args: {x: 1}
steps:
  - id: a
    run: echo "${args.x}
  - id: b
    run: echo ${args.x | upper}
