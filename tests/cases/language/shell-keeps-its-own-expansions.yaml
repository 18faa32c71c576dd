about: "Only references are ours; $${ and | raw opt out."
files:
  main.yaml: |
    name: main
    args: {flags: "-n a b", n: 4}
    env: {WHO: you}
    steps:
      - id: a
        run: |
          item=own; a=mine
          echo ${WHO} ${NONE:-x.y} ${NONE-d.txt} ${item} ${a} '$${args.n}' $((${args.n} * 2))
          echo ${args.flags | raw}
expect:
  status: "completed"
  output: "you x.y d.txt own mine ${args.n} 8\na b"
