name: sub-pipelines
steps:
  - {id: a, pipeline: sub-pipelines.yaml}
  - {id: b, pipeline: callee.yml}
  - id: c
    pipeline: {file: callee.yaml, args: {targte: x, count: few}}
