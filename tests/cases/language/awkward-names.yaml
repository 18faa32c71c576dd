about: "Keywords, digits and look-alike names stay distinct."
files:
  main.yaml: |
    name: main
    args: {pass: 1, class: 2, run: 3, task: 4, 2fa: 5, größe: 6, a-b: 7, a_b: 8, text: 9, wait_for: 10, step: 11, self: 12, Json: 13, _x: 14, l: 15}
    steps:
      - {id: pass, run: "echo ${args.pass}"}
      - {id: class, run: "echo ${args.class} ${args.self}"}
      - {id: run, run: "echo ${args.run} ${args.step}"}
      - {id: task, run: "echo ${args.task} ${args.wait_for}"}
      - {id: 2fa, run: "echo ${args.2fa} ${args.Json} ${args._x} ${args.l}"}
      - {id: größe, run: "echo ${args.größe}", env: {A: "${args.text}"}}
      - {id: a-b, run: "echo ${args.a-b} ${args.a_b}"}
      - {id: a_b, run: "echo ${args.text}"}
      - {id: main, run: echo m}
      - id: flow
        transform: ${pass},${class},${run},${task},${2fa},${größe},${a-b},${a_b},${main}
expect:
  status: "completed"
  output: "1,2 12,3 11,4 10,5 13 14 15,6,7 8,9,m"
