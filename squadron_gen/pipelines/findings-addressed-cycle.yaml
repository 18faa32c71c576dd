name: findings-addressed-cycle
description: Revise a design until a fresh review passes and no earlier finding is left open

params:
  slice: {description: The slice's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}
  judge-model: {default: opus, description: The model that rules on earlier findings}

steps:
  - loop:
      max: 3
      until: review.pass
      commit_each_iteration: true
      steps:
        - dispatch:
            name: revise
            model: "{model}"
        # The reviewer is not told of earlier rounds. The gate keeps track of them.
        - review:
            name: fresh-review
            template: slice
            model: "{review-model}"
        - gate:
            name: settled
            policy: findings-addressed
            review_from: fresh-review
            judge:
              model: "{judge-model}"
            checkpoint: on-concerns
