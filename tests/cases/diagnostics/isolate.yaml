name: isolate
steps:
  - id: same
    loop:
      over: [1, 2]
      isolate: {branch: fix, setup: "make ${item}"}
      steps: [{id: a, run: "true"}]
  - id: both
    parallel:
      isolate: {ifExists: skip, form: main, merge: later}
      branches:
        b: [{id: b, run: "true"}]
  - id: word
    loop: {over: 2, isolate: worktrees, steps: [{id: c, run: "true"}]}
