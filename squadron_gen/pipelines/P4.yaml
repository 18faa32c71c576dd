name: P4
description: Write and review the design of a slice

params:
  slice: required
  model: sonnet
  review-model: sonnet
  summary-model: haiku

steps:
  - design:
      phase: 4
      model: "{model}"
      review:
        template: slice
        model: "{review-model}"
      checkpoint: on-fail

  # For whoever takes up the next phase.
  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [stdout, clipboard, file]
