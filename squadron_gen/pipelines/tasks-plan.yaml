name: tasks-plan
description: Write the tasks of each designed slice of a plan, going on past failures

params:
  plan: required
  model: sonnet
  review-model: sonnet
  max-revisions: "2"
  pass-threshold: review.pass
  accept-threshold: review.concerns_or_better

steps:
  - each:
      name: slices
      source: cf.slices_needing_tasks("{plan}", "{accept-threshold}")
      as: slice
      on_item_failure: continue
      steps:
        - tasks:
            name: tasks
            phase: 5
            plan: "{plan}"
            existing: keep
            model: "{model}"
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
