"""A pipeline's `outputs`."""

CHILD = """
name: child
onError: continue
steps:
  - {id: build, run: 'echo {\\"version\\": 3}'}
  - {id: extra, when: $build.json.version == 0, run: echo x}
  - {id: ask, gate: Go}
outputs:
  version: $build.json.version
  label: v${build.json.version}
  errors: [$extra.skipped]
  extra: $extra.stdout
  agreed: $ask.approved
finally: [{id: tidy, run: echo tidy}]
"""
MAIN = """
name: main
steps:
  - {id: child, pipeline: child.yaml}
  - {id: use, run: "echo ${child.label} ${child.errors} ${child.json.%s}"}
"""


def test_they_are_the_output_even_after_a_no(offline):
    assert offline(CHILD).answer(False).output == {
        "version": 3,
        "label": "v3",
        "errors": [True],
        "agreed": False,
    }


def test_a_caller_reads_them_by_name(offline):
    run = offline(MAIN % "version", files={"child.yaml": CHILD})
    assert run.answer().output == "v3 [true] 3"


def test_one_from_a_skipped_step_is_missing_for_the_caller(offline):
    run = offline(MAIN % "extra", files={"child.yaml": CHILD}).answer()
    assert "${child.json.extra} has no value" in run.json["error"]


def test_a_field_that_a_step_lacks_fails_the_pipeline(offline):
    run = offline(CHILD.replace("version: $build.json.version", "v: $build.json.v"))
    assert "${build.json.v} has no value" in run.answer().json["error"]


def test_one_that_is_named_like_a_steps_field_gets_a_warning(here):
    here.write(CHILD.replace("agreed:", "status:"), "child.yaml")
    here.write(MAIN % "status")
    assert "warning" not in here.sq("validate", "main.yaml").stderr
    here.write(MAIN.replace("json.%s", "status"))
    assert "write child.json.status" in here.sq("validate", "main.yaml").stderr
