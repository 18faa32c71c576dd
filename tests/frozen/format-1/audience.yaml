name: audience
description: Hand params to templates, then wait
params: {slice: "101", reader: a newcomer}
model: sonnet
steps:
  - loop:
      max: 2
      until: review.pass
      steps:
        - dispatch: {}
        - review: {template: slice}
  - summary: {template: minimal}
  - id: go
    gate: {prompt: Go?, onReject: fail}
