name: P1
description: Write the project's initiative plan, and have a person approve it

params:
  slice: required
  model: opus
  review-model: opus
  summary-model: haiku

steps:
  - design:
      phase: 1
      model: "{model}"
      review:
        template: arch
        model: "{review-model}"
      checkpoint: always

  # For whoever takes up the next phase.
  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [stdout, clipboard, file]
