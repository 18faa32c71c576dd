name: P5
description: Break the design of a slice into tasks, and review them

params:
  slice: {description: The slice's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}
  summary-model: {default: haiku, description: The model that sums up}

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
