name: judge-cycle
description: Revise a slice's design until a judge passes it, or else ask a person

params:
  slice: required
  model: sonnet
  review-model: opus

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
