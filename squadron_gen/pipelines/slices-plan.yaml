name: slices-plan
description: Design each slice of a plan that has no design, going on past failures

params:
  plan: {description: The slice plan's number}
  model: {default: opus, description: The model that does the work}
  review-model: {default: sonnet, description: The model that reviews}
  max-revisions: {default: "2", description: The most revisions after a review}
  pass-threshold: {default: review.pass, description: The verdict that ends the revisions}
  accept-threshold: {default: review.concerns_or_better, description: The verdict that will do once they are used up}

steps:
  - each:
      name: slices
      source: cf.undesigned_slices("{plan}")
      as: slice
      on_item_failure: continue
      steps:
        - description: Write the design, and review it
          design:
            name: design
            phase: 4
            plan: "{plan}"
            model: "{model}"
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
