name: fallback
fallback: sonnet
steps:
  - id: ask
    spawn: {task: Go, model: opus, fallback: [opus, "pool:cheap"]}
  - id: misplaced
    spawn: "Go on from ${ask.stdout}"
    fallback: [sonnet]
