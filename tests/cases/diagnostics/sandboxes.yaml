name: sandboxes
secrets: [DEPLOY]
tools:
  fetch: {description: Fetch, run: make fetch, network: [example.com]}
  sign: {description: Sign, run: "sign ${env.DEPLOY}", permissions: sandboxed}
steps:
  - {id: outside, run: make, network: [example.com], writes: src/**}
  - {id: reader, run: make, permissions: read-only}
  - {id: stray, run: "deploy ${env.DEPLOY}", permissions: sandboxed}
  - {id: editor, spawn: {task: Fix it, network: [example.com], tools: [fetch, sign]}}
  - {id: ask, gate: Go?, network: [example.com]}
  - id: hosts
    run: make
    permissions: sandboxed
    network:
      - https://example.com/simple
      - "*"
      - ${args.host}
      - "::1"
      - example.com:99999
      - localhost:5432
