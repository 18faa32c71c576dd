name: design-batch
description: Design and review each unfinished slice of a plan

params:
  plan: required
  model: opus
  review-model: sonnet

steps:
  - each:
      source: cf.unfinished_slices("{plan}")
      as: slice
      steps:
        - design:
            phase: 4
            slice: "{slice.index}"
            model: "{model}"
            review:
              template: slice
              model: "{review-model}"
            # Later slices would build on a design that failed.
            checkpoint: on-fail
