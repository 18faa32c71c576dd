name: P45
description: Write the design and the tasks of a slice, revising each until it passes

params:
  slice: required
  design-model: opus
  tasks-model: sonnet
  summary-model: haiku
  review-model: sonnet
  max-revisions: "2"
  pass-threshold: review.pass
  accept-threshold: review.concerns_or_better

steps:
  - design:
      name: design
      phase: 4
      model: "{design-model}"
      review:
        template: slice
        model: "{review-model}"
  - loop:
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

  - tasks:
      name: tasks
      phase: 5
      model: "{tasks-model}"
      review:
        template: tasks
        model: "{review-model}"
  - loop:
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
