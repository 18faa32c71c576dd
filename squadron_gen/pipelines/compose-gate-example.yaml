name: compose-gate-example
description: Have a judge and a reviewer look at a design, and pause on the worse verdict

params:
  slice: {description: The slice's number}
  model: {default: opus, description: The model that gives the score}
  review-model: {default: sonnet, description: The model that reviews}

steps:
  - review:
      name: judge-slice
      template: judge.slice-vs-arch
      model: "{model}"

  - review:
      name: review-slice
      template: slice
      model: "{review-model}"

  - gate:
      name: compose-gate
      policy: most-severe
      judge_from: judge-slice
      review_from: review-slice
      checkpoint: on-concerns
