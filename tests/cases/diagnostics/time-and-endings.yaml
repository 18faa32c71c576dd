name: time-and-endings
secrets: [TOKEN]
steps:
  - {id: a, wait: 5 minutes}
  - {id: b, wait: 1m, timeout: 2m, retry: 2}
  - {id: c, wait: {every: 1m}}
  - {id: d, wait: {until: ls, every: soon, timeout: 1w}}
  - {id: e, run: "echo ${run.status} ${a.json | lnies} ${a.json | tail} ${env.TOKEN | tail(1)}"}
  - {id: finally, transform: $run.cost}
  - each: {source: [1], as: it, max_flagged: 2, on_item_failure: stop, steps: [{id: f, run: ls}]}
  - loop: {max: 2, until: $g.status == "complete", steps: [{id: g, run: ls}]}
  - {id: h, transform: $tell.stdout}
finally:
  - {id: tell, when: '$run.status == "canceled" || $e.status == "failed"', run: ls}
  - {id: back, run: ls, restart: e}
  - {id: tool, spawn: {task: Go, agent: anthropic, tools: [files]}, when: $e.stdout | length > 0}
tools:
  files: {description: List, args: {in: {}}, run: 'ls ${in | default(".")}'}
