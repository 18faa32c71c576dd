name: restarts
steps:
  - {id: first, run: echo, restart: last}
  - {id: second, run: echo, restart: frist}
  - id: each
    loop:
      over: [1]
      steps:
        - {id: inner, run: echo, restart: first}
  - {id: last, run: echo, restart: {step: inner}}
