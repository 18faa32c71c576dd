name: tasks-plan
description: Write the tasks of each designed slice of a plan, going on past failures

params:
  plan: {description: The slice plan's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}
  max-revisions: {default: "2", description: The most revisions after a review}
  pass-threshold: {default: review.pass, description: The verdict that ends the revisions}
  accept-threshold: {default: review.concerns_or_better, description: The verdict that will do once they are used up}

steps:
  - each:
      name: slices
      source: cf.slices_needing_tasks("{plan}", "{accept-threshold}")
      as: slice
      on_item_failure: continue
      steps:
        - description: Break the design into tasks, and review them
          tasks:
            name: tasks
            phase: 5
            plan: "{plan}"
            existing: keep
            model: "{model}"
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
            on_exhaust: fail
            steps:
              - dispatch:
                  name: fix-tasks
                  model: "{model}"
                  feedback: review
                  artifact: tasks
              - review:
                  name: recheck-tasks
                  template: tasks
                  model: "{review-model}"
        - squash:
            name: squash-tasks
            kind: tasks
