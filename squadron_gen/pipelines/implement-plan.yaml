name: implement-plan
description: Build and merge each slice of a plan that is ready, in dependency order

params:
  plan: {description: The slice plan's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}
  max-revisions: {default: "2", description: The most revisions after a review}
  pass-threshold: {default: review.pass, description: The verdict that ends the revisions}
  accept-threshold: {default: review.concerns_or_better, description: The verdict that will do once they are used up}
  merge: {default: "true", description: Whether to merge the slice's branch}

steps:
  - each:
      name: slices
      source: cf.slices_ready_to_implement("{plan}", "{accept-threshold}")
      as: slice
      on_item_failure: continue
      steps:
        - branch:
            name: enter
            op: enter
        - description: Write the code, and review it
          implement:
            name: implement
            phase: 6
            plan: "{plan}"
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
            on_exhaust: fail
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
              Bring the task files of slice {slice.index} into line with the code as it now stands.
              Tick a box only where you have found the work that it asks for. Under any other,
              add a line that says what is missing. Edit nothing else.
        - devlog: auto
        - description: Merge the slice's branch, asking first if any task is unticked
          branch:
            name: merge
            op: merge
            when: "{merge}"
