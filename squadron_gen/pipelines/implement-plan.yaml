name: implement-plan
description: Build and merge each slice of a plan that is ready, in dependency order

params:
  plan: required
  model: sonnet
  review-model: sonnet
  max-revisions: "2"
  pass-threshold: review.pass
  accept-threshold: review.concerns_or_better
  merge: "true"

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
        - implement:
            name: implement
            phase: 6
            plan: "{plan}"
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
        - branch:
            name: merge
            op: merge
            when: "{merge}"
