name: values-as-code
args: {msg: hello, count: {type: number, default: 1}}
steps:
  - id: second-shell
    run: |
      sh -c "echo ${args.msg}"
      eval ${args.msg}
      ssh host ./deploy ${args.msg}
  - id: safe
    run: |
      sh -c 'echo "$1"' sh ${args.msg}
      eval "echo $(printf %q ${args.msg})"
      eval ${args.msg | raw}
      ssh host ./scale ${args.count}
  - id: cut
    run: echo fixes #7 && make
  - id: braces
    run: echo ${{ args.msg }} '$${{ github.sha }}'
  - {id: boxed, spawn: {task: Go, sandbox: require}}
  - {id: unboxed, run: make, permissions: read-only}
  - {id: here, shell: sh, run: cat <<< a}
