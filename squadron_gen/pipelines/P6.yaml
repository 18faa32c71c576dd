name: P6
description: Carry out the tasks of a slice, review the code and sum up

params:
  slice: {description: The slice's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}
  summary-model: {default: haiku, description: The model that sums up}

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
