name: callee
args:
  target: {required: true}
  count: {type: number}
steps: []
