name: other-tools-keys
on: push
steps:
  - id: a
    run: make
    continue-on-error: true
    working-directory: src
    timeout-minutes: 5
    needs: [b]
  - {id: b, uses: actions/checkout@v4, with: {depth: 1}}
  - id: c
    parallel: {fail-fast: false, max-parallel: 2, branches: {x: [{id: d, run: make}]}}
  - compact: {keep: [design], summarize: true, template: minimal}
