name: slice
description: Take a slice from its plan entry to a design, tasks, reviewed code and a devlog entry

params:
  slice: {description: The slice's number}
  design-model: {default: opus, description: The model that writes the design}
  model: {default: sonnet, description: The model that does the work}
  # Neither of the models that do the work.
  review-model: {default: opus4, description: The model that reviews}
  summary-model: {default: haiku, description: The model that sums up}

steps:
  - design:
      phase: 4
      model: "{design-model}"
      review:
        template: slice
        model: "{review-model}"
      checkpoint: on-concerns

  - tasks:
      phase: 5
      model: "{model}"
      review:
        template: tasks
        model: "{review-model}"
      checkpoint: always

  # The next phase starts from a summary, not from the whole conversation.
  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [file]
  - compact:
      model: "{summary-model}"
  - summary:
      restore: true

  - implement:
      phase: 6
      model: "{model}"
      review:
        template: code
        model: "{review-model}"
      checkpoint: on-fail

  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [file]
  - compact:
      model: "{summary-model}"
  - summary:
      restore: true

  - devlog: auto
