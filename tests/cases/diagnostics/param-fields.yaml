name: param-fields
params: {slice: required, pause: never, many: "2"}
steps:
  - {id: pick, run: echo always}
  - review: {template: slice, checkpoint: "{pause}"}
  - review: {template: slice, checkpoint: "${pick}"}
  - review: {template: slice, checkpoint: "{puase}"}
  - review: {template: slice, checkpoint: sometimes}
  - design: {phase: "4"}
  - each: {source: [a], as: it, maxConcurrent: "{many}", steps: [{id: a, run: ls}]}
  - id: again
    shell: zsh
    run: ls
    restart: {step: again, when: $again, onExhaust: checkpoint}
