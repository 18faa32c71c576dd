name: likely-wrong
args: {code: x, version: 1.10}
steps:
  - {id: approve, gate: Go?}
  - id: both
    parallel:
      branches:
        left: [{id: a, run: echo}]
        right: [{id: b, run: "echo ${a.stdout}"}]
  - id: c
    run: |
      eval "x=${args.code}"
      sudo sh -ec 'echo ${args.code}' && sh -c 'echo "$1"' - ${args.code}
      cat <<< ${later.json}
  - {id: later, run: echo, when: $c.status == failed || $c.status == success || $c.aproved}
