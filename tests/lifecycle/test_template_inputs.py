"""A pipeline's params reach its own templates, though its tasks do not list them."""

from tests.support.repositories import USER, write

TEMPLATE = """\
name: plain
system_prompt: Review.
prompt_template: Read it as <{reader}> would.
inputs:
  optional: [{name: reader, default: anyone}]
"""
MAIN = """
name: main
params: {slice: "101", reader: a child}
cwd: ${env.NO_SUCH_FOLDER | default("")}
model: sonnet
steps:
  - review: {template: plain}
  - each:
      source: [a cook]
      as: reader
      steps: [{review: {template: plain}}]
  - {id: own, pipeline: own.yaml}
  - {id: none, pipeline: none.yaml}
  - review: {template: plain}
"""
CHILD = "params: {slice: '101'%s}\nmodel: sonnet\nsteps: [{review: {template: plain}}]"


def test_each_review_gets_the_nearest_value(sample, team, offline):
    write(sample, f"{USER}/templates/plain.yaml", TEMPLATE)
    children = {"own.yaml": CHILD % ", reader: a judge", "none.yaml": CHILD % ""}
    run = offline(MAIN, files=children, cwd=str(sample.folder))
    assert run.status == "completed", run.json
    readers = [p.partition("as <")[2].partition(">")[0] for p in team.prompts("review")]
    assert readers == ["a child", "a cook", "a judge", "anyone", "a child"]
