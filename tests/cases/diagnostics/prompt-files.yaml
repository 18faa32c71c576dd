name: prompt-files
args: {issue: {required: true}}
steps:
  - {id: test, run: make test}
  - {id: slips, spawn: {task: {file: prompts/slips.md}}}
  - dispatch: {prompt: {file: prompts/params.md}}
  - {id: missing, spawn: {task: {file: prompts/slip.md}}}
  - {id: blank, spawn: {task: Go, system: {file: prompts/blank.md}}}
  - {id: folder, spawn: {task: {file: prompts}}}
  - {id: absolute, spawn: {task: {file: /prompts/a.md}}}
  - {id: late, spawn: {task: {file: "prompts/${args.issue}.md"}}}
  - {id: key, spawn: {task: {path: prompts/slips.md}}}
  - {id: short, spawn: {file: prompts/slips.md}}
  - dispatch: {prompt: {issue}}
