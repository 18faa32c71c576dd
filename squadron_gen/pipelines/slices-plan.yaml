name: slices-plan
description: Design each slice of a plan that has no design, going on past failures

params:
  plan: required
  model: opus
  review-model: sonnet
  max-revisions: "2"
  pass-threshold: review.pass
  accept-threshold: review.concerns_or_better

steps:
  - each:
      name: slices
      source: cf.undesigned_slices("{plan}")
      as: slice
      on_item_failure: continue
      steps:
        - design:
            name: design
            phase: 4
            plan: "{plan}"
            model: "{model}"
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
            on_exhaust: fail
            steps:
              - dispatch:
                  name: fix-design
                  model: "{model}"
                  feedback: review
                  artifact: design
              - review:
                  name: recheck-design
                  template: slice
                  model: "{review-model}"
        - squash:
            name: squash-design
            kind: slice
