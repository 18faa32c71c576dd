about: "Aliases and << work, and a null key counts as left out."
files:
  main.yaml: |
    name: main
    steps:
      - &base {id: a, run: echo $WHO, env: {WHO: one}, when: null}
      - {<<: *base, id: b, env: {WHO: 1.10}}
      - {id: c, transform: "${a.stdout} ${b.stdout}"}
expect:
  status: "completed"
  output: "one 1.10"
