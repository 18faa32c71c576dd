name: P2
description: Write and review the architecture of an initiative

params:
  slice: required
  model: opus
  review-model: opus
  summary-model: haiku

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
