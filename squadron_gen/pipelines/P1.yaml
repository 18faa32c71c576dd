name: P1
description: Write the project's initiative plan, and have a person approve it

params:
  slice: {description: The number of the document to write}
  model: {default: opus, description: The model that does the work}
  review-model: {default: sonnet, description: The model that reviews}
  summary-model: {default: haiku, description: The model that sums up}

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
