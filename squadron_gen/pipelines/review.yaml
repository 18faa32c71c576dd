name: review
description: Review a slice as it stands, changing nothing but the review file

params:
  slice: {description: The slice's number}
  template: {default: code, description: The review template}
  model: {default: sonnet, description: The model that reviews}

steps:
  - review:
      template: "{template}"
      model: "{model}"
      checkpoint: on-concerns
