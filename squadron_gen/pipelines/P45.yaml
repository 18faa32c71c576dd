name: P45
description: Write the design and the tasks of a slice, revising each until it passes

params:
  slice: {description: The slice's number}
  design-model: {default: opus, description: The model that writes the design}
  tasks-model: {default: sonnet, description: The model that writes the tasks}
  summary-model: {default: haiku, description: The model that sums up}
  # Neither of the models that do the work.
  review-model: {default: opus4, description: The model that reviews}
  max-revisions: {default: "2", description: The most revisions after a review}
  pass-threshold: {default: review.pass, description: The verdict that ends the revisions}
  accept-threshold: {default: review.concerns_or_better, description: The verdict that will do once they are used up}

steps:
  - description: Write the design, and review it
    design:
      name: design
      phase: 4
      model: "{design-model}"
      review:
        template: slice
        model: "{review-model}"
  - description: Revise the design until its review passes
    loop:
      name: revise-design
      max: "{max-revisions}"
      until: "{pass-threshold}"
      accept_if: "{accept-threshold}"
      skip_if_met: true
      commit_each_iteration: true
      on_exhaust: checkpoint
      steps:
        - dispatch:
            name: fix-design
            model: "{design-model}"
            feedback: review
            artifact: design
        - review:
            name: recheck-design
            template: slice
            model: "{review-model}"
  - squash:
      name: squash-design
      kind: slice

  - description: Break the design into tasks, and review them
    tasks:
      name: tasks
      phase: 5
      model: "{tasks-model}"
      review:
        template: tasks
        model: "{review-model}"
  - description: Revise the tasks until their review passes
    loop:
      name: revise-tasks
      max: "{max-revisions}"
      until: "{pass-threshold}"
      accept_if: "{accept-threshold}"
      skip_if_met: true
      commit_each_iteration: true
      on_exhaust: checkpoint
      steps:
        - dispatch:
            name: fix-tasks
            model: "{tasks-model}"
            feedback: review
            artifact: tasks
        - review:
            name: recheck-tasks
            template: tasks
            model: "{review-model}"
  - squash:
      name: squash-tasks
      kind: tasks

  # For whoever takes up the next phase.
  - summary:
      template: minimal-sdk
      model: "{summary-model}"
      emit: [stdout, clipboard, file]
