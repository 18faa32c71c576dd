name: judge-cycle
description: Revise a slice's design until a judge passes it, or else ask a person

params:
  slice: {description: The slice's number}
  model: {default: sonnet, description: The model that does the work}
  review-model: {default: opus, description: The model that reviews}

steps:
  - loop:
      max: 3
      until: review.pass
      on_exhaust: checkpoint
      steps:
        # With no prompt, it fixes the judge's findings, or first improves what it can.
        - dispatch:
            name: revise
            model: "{model}"
        - review:
            name: judge
            template: judge.slice-vs-arch
            model: "{review-model}"
