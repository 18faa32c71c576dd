name: implement
description: Carry out the tasks of a slice, and review the code

params:
  slice: required
  model: sonnet
  review-model: sonnet

steps:
  - implement:
      phase: 6
      model: "{model}"
      review:
        template: code
        model: "{review-model}"
      checkpoint: on-fail

  - devlog: auto
