name: select-without-options
steps:
  - id: ask
    gate:
      prompt: Where to?
      onReject: fail
      input: [{name: to, type: select}]
  - {id: a, run: ls, when: $ask.input.to == beta}
