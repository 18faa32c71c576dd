name: P5
description: Break the design of a slice into tasks, and review them

params:
  slice: required
  model: sonnet
  review-model: sonnet
  summary-model: haiku

steps:
  - tasks:
      phase: 5
      model: "{model}"
      review:
        template: tasks
        model: "{review-model}"
      checkpoint: on-fail

  # For whoever takes up the next phase.
  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [stdout, clipboard, file]
