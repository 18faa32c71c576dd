name: slice
description: Take a slice from its plan entry to a design, tasks, reviewed code and a devlog entry

params:
  slice: required
  design-model: opus
  model: sonnet
  review-model: sonnet
  summary-model: haiku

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
