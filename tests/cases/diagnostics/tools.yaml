name: tools
tools:
  read: {description: Clashes, run: cat}
  bad name: {description: Spaces, run: ls}
  bare: {run: ls, command: ls}
  slips:
    description: Slips
    args: {path: {}, a-b: {}, a_b: {}, a.b: {}, count: {type: number, default: many}}
    run: cat ${pth} ${path.name} ${path | raw} $path ${item} ${count} ${a-b} ${a_b} ${HOME}
    cwd: ${path}
  twice: {description: Twice, run: ls}
  clock__now: {description: Like a server's, run: date}
mcp:
  twice: {command: server}
  clock: {command: uvx mcp-server-time, headers: {A: b}}
  both: {command: a, url: "https://example.com"}
  neither: {confirm: true}
  far: {url: example.com, headers: {Bad Name: x}, args: [a], confirm: sure}
steps:
  - id: grants
    spawn:
      task: Go
      tools: [read, bad name, bare, slip, slips.one, twice, twice, clock, clock.now, far., far.*, both, neither, shell]
  - {id: misplaced, spawn: {task: Go, budget: {usd: 1}}, tools: [ask]}
  - {id: idle, run: ls, budget: {usd: 1}}
  - {id: none, spawn: {task: Go, maxTurns: 0}, budget: {}}
