about: "The pipeline's cwd may read a variable, its own too."
files:
  main.yaml: |
    name: main
    env: {PLACE: sub}
    cwd: ${env.PLACE}
    onError: skip
    steps:
      - {id: bad, run: exit 1}
      - {id: a, run: ls}
  sub/inside.yaml: |
    a: 1
expect:
  status: "completed"
  output: "inside.yaml"
