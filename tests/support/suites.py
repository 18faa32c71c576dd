"""Write a pipeline, and a file of tests for it."""

DEPLOY = """
    name: deploy
    args:
      image: {required: true}
      tag: {type: string, default: latest}
    steps:
      - id: build
        run: touch built; echo ${args.image}:${args.tag}
        retry: {maxAttempts: 3, delayMs: 60000}
      - {id: review, spawn: "Look at ${build.json.id}"}
      - id: approve
        gate:
          prompt: Deploy ${args.image}?
          requiredApprovers: [lead]
          input: [{name: replicas, type: number, default: 2}]
      - {id: deploy, run: "scale ${approve.json.input.replicas}", when: $approve.approved}
"""


def suite(here, *tests, pipeline=DEPLOY):
    here.write(pipeline)
    lines = [f"  - {{name: t{n}, {test}}}" for n, test in enumerate(tests)]
    here.write("\n".join(["pipeline: main.yaml", "tests:", *lines]), "main.test.yaml")
