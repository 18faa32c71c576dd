name: conditions
steps:
  - {id: a, run: echo}
  - {id: b, run: echo, when: $a.json === 1}
  - {id: c, run: echo, when: $a.json and $b.json}
  - {id: d, run: echo, when: ($a.json}
  - {id: e, run: echo, when: ready}
  - {id: f, run: echo, when: $a.json + 1 > 2}
  - id: g
    run: echo
    when: !$a.skipped
