about: "Text in $(( )) is refused before the command starts."
files:
  main.yaml: |
    name: main
    args: {n: "x=1"}
    steps:
      - id: a
        run: touch ran; echo $((${args.n}))
expect:
  status: "failed"
  error: "needs a whole number"
  absent_files: ["ran"]
