name: main
steps:
  - {id: size, run: du -s}
  - id: all
    loop: {over: 2, onItemError: fail, maxFlagged: 2, steps: [{id: a, run: ls}]}
  - {id: read, transform: [$all.flagged.reason, $all.passed.0.ouput]}
  - id: shared
    loop: {over: 2, best: first, steps: [{id: fix, spawn: Fix it}]}
  - id: same
    loop: {over: 2, best: $size, onItemError: continue, steps: [{id: b, run: ls}]}
  - id: unscored
    loop: {over: 2, best: $c == 1, steps: [{id: c, run: ls}]}
  - {id: apart, run: ls, isolate: worktree}
  - id: outdented
    loop: {over: 2, steps: []}
    steps: [{id: d, run: ls}]
  - isolate: worktree
    steps: [{id: e, run: ls, restart: size}]
  - {id: child, pipeline: called/with-outputs.yaml}
  - {id: outputs, run: "echo ${child.json.verison}"}
  - stop: Done
  - {id: late, run: ls}
outputs:
  size: $sise
