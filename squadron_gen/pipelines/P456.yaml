name: P456
description: Take a slice through design, tasks and code to a merged branch

params:
  slice: {description: The slice's number}
  design-model: {default: opus, description: The model that writes the design}
  tasks-model: {default: sonnet, description: The model that writes the tasks}
  model: {default: sonnet, description: The model that does the work}
  summary-model: {default: haiku, description: The model that sums up}
  # Neither of the models that do the work.
  review-model: {default: opus4, description: The model that reviews}
  max-revisions: {default: "2", description: The most revisions after a review}
  pass-threshold: {default: review.pass, description: The verdict that ends the revisions}
  accept-threshold: {default: review.concerns_or_better, description: The verdict that will do once they are used up}
  merge: {default: "true", description: Whether to merge the slice's branch}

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

  # The code is written from the documents and a short record, not the whole conversation.
  - summary:
      name: carry-over
      template: minimal-sdk
      model: "{summary-model}"
      emit: [file, rotate]

  - branch:
      name: enter
      op: enter
  - description: Write the code, and review it
    implement:
      name: implement
      phase: 6
      existing: keep
      model: "{model}"
      review:
        template: code
        model: "{review-model}"
  - description: Revise the code until its review passes
    loop:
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
  - description: Merge the slice's branch, asking first if any task is unticked
    branch:
      name: merge
      op: merge
      when: "{merge}"
