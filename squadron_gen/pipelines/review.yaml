name: review
description: Review a slice as it stands, changing nothing but the review file

params:
  slice: required
  template: code
  model: sonnet

steps:
  - review:
      template: "{template}"
      model: "{model}"
      checkpoint: on-concerns
