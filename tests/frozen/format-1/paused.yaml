name: paused
args:
  word: {default: kept, type: string}
model: sonnet
budget: {tokens: 100000}
env: {GREETING: hello}
steps:
  - id: list
    retry: 2
    run: echo list >> log; echo '["a", "b"]'
  - dispatch: {name: first, prompt: "Remember {word}"}
  - id: tolerated
    onError: continue
    run: echo tolerated >> log; echo why >&2; exit 3
  - id: each
    env: {WHERE: inside}
    loop:
      over: $list.json
      maxConcurrent: 2
      steps:
        - id: plan
          rerun: ask
          run: echo plan-${item} >> log; echo "$GREETING ${args.word} $WHERE"
        - id: approve
          gate:
            prompt: ${item}
            input: [{name: copies, type: number, default: 1}]
        - id: ship
          when: $approve.approved
          run: echo ship-${item} >> log; echo "${plan.stdout} x${approve.json.input.copies}"
  - dispatch: {name: second, prompt: What was it?}
  - id: report
    transform: {shipped: $each.json, exit: $tolerated.exitCode, reply: $second.output}
