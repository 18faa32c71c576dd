name: python
steps:
  - {id: a, python: kit.tools.count}
  - {id: b, python: "kit.tool:count"}
  - {id: c, python: "kit.tools:cuont"}
  - {id: d, python: "kit.tools:count"}
  - {id: e, python: {call: "kit.tools:count", args: {path: x, limti: 1}}}
  - {id: f, python: {call: "kit.tools:only"}}
  - {id: g, python: {function: "kit.tools:only"}}
  - {id: imported, python: "kit.tools:dumps"}
  - {id: decorated, python: "kit.tools:cached"}
  - {id: installed, python: "far.away:f", input: x}
