name: tasks
description: Take a designed slice to tasks, reviewed code and a devlog entry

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
      checkpoint: on-concerns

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
