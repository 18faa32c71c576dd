name: unable
agent: openclaw
steps:
  - id: claw
    spawn: {task: Go, system: Be brief, maxTurns: 3, tools: [ask]}
  - id: own
    spawn: {task: Go, agent: opencode, permissions: sandboxed}
  - id: box
    permissions: sandboxed
    loop:
      over: 1
      steps:
        - {id: inherits, spawn: Go}
        - {id: opts-out, spawn: {task: Go, permissions: edit}}
        - {id: able, spawn: {task: Go, agent: anthropic}}
