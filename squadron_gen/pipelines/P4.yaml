name: P4
description: Write and review the design of a slice

params:
  slice: {description: The slice's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}
  summary-model: {default: haiku, description: The model that sums up}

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
