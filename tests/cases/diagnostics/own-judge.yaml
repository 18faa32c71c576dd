name: own-judge
agent: codex
params: {slice: required, model: sonnet}
steps:
  - design: {phase: 4, review: judge.slice-vs-arch}
  - review: {template: judge.slice-vs-arch}
  - review: {template: judge.slice-vs-arch, model: opus}
  - review: {template: slice}
  - fan_out:
      models: [opus, haiku]
      inner: {review: {template: judge.slice-vs-arch}}
