name: yaml-syntax
steps:
  - id: a
    run: echo note: this
