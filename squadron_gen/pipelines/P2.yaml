name: P2
description: Write and review the architecture of an initiative

params:
  slice: {description: The number of the document to write}
  model: {default: opus, description: The model that does the work}
  review-model: {default: sonnet, description: The model that reviews}
  summary-model: {default: haiku, description: The model that sums up}

steps:
  - design:
      phase: 2
      model: "{model}"
      review:
        template: arch
        model: "{review-model}"
      checkpoint: on-concerns

  # For whoever takes up the next phase.
  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [stdout, clipboard, file]
