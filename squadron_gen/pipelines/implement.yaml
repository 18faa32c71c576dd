name: implement
description: Carry out the tasks of a slice, and review the code

params:
  slice: {description: The slice's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}

steps:
  - implement:
      phase: 6
      model: "{model}"
      review:
        template: code
        model: "{review-model}"
      checkpoint: on-fail

  - devlog: auto
