name: repeats
steps:
  - id: a
    run: echo one
    run: echo two
  - id: b
    run: echo
    spawn: Do it
  - id: c
    loop:
      over: [1]
      steps:
        - {id: a, run: echo}
  - {id: d, loop: {over: 1, steps: [{id: e, run: echo}]}}
  - {id: e_0, run: echo}
