about: "The child's env beats inherited values, the caller's beats both, and an absent argument takes the default."
files:
  main.yaml: |
    name: main
    args: {word: {type: string}}
    env: {A: parent, B: parent, C: parent, PATH: "${env.PATH}:/nowhere"}
    steps:
      - {id: same, run: echo 1}
      - id: call
        pipeline:
          file: sub/child.yaml
          env: {C: caller}
          args: {word: $args.word, version: 1.10}
  sub/child.yaml: |
    name: child
    onError: continue
    args: {word: default, version: {type: string}}
    env: {B: child, C: child}
    steps:
      - {id: bad, run: exit 1}
      - id: same
        run: echo $A $B $C ${args.word} ${args.version} ${PATH##*:}
expect:
  status: "completed"
  output: "parent child caller default 1.10 /nowhere"
