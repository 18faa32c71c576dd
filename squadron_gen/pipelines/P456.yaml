name: P456
description: Take a slice through design, tasks and code to a merged branch

params:
  slice: required
  design-model: opus
  tasks-model: sonnet
  model: sonnet
  summary-model: haiku
  review-model: sonnet
  max-revisions: "2"
  pass-threshold: review.pass
  accept-threshold: review.concerns_or_better
  merge: "true"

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

  # The code is written from the documents and a short record, not the whole conversation.
  - summary:
      name: carry-over
      template: minimal-sdk
      model: "{summary-model}"
      emit: [file, rotate]

  - branch:
      name: enter
      op: enter
  - implement:
      name: implement
      phase: 6
      existing: keep
      model: "{model}"
      review:
        template: code
        model: "{review-model}"
  - loop:
      name: revise-code
      max: "{max-revisions}"
      until: "{pass-threshold}"
      accept_if: "{accept-threshold}"
      skip_if_met: true
      commit_each_iteration: true
      on_exhaust: checkpoint
      steps:
        - dispatch:
            name: fix-code
            model: "{model}"
            feedback: review
        - review:
            name: recheck-code
            template: code
            model: "{review-model}"
  - dispatch:
      name: tick-tasks
      model: "{model}"
      prompt: >-
        Bring the task files of slice {slice} into line with the code as it now stands.
        Tick a box only where you have found the work that it asks for. Under any other,
        add a line that says what is missing. Edit nothing else.
  - devlog: auto
  - branch:
      name: merge
      op: merge
      when: "{merge}"
