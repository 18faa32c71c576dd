name: P6
description: Carry out the tasks of a slice, review the code and sum up

params:
  slice: required
  model: sonnet
  review-model: sonnet
  summary-model: haiku

steps:
  - implement:
      phase: 6
      model: "{model}"
      review:
        template: code
        model: "{review-model}"
      checkpoint: on-fail

  # For whoever takes up the next phase.
  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [stdout, clipboard, file]

  - devlog: auto
