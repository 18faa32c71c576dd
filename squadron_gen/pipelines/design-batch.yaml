name: design-batch
description: Design and review each unfinished slice of a plan

params:
  plan: {description: The slice plan's number}
  model: {default: opus, description: The model that does the work}
  review-model: {default: sonnet, description: The model that reviews}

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
