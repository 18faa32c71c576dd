"""Edits that `diff` must call risky, and mistakes that `test` and `compile` must not pass."""

import pytest

CHILD = (
    "name: c\nargs: {ok: false}\nsteps: [{id: ask, gate: {prompt: Go, onReject: fail}}]"
)
CALL = "- {id: signoff, pipeline: c.yaml}\n"
GATE = "- {id: g, gate: Go}\n"
DEPLOY = "- {id: deploy, run: ./deploy}\n"
STOP = "- {id: stop, when: '!$g.approved', run: exit 1}\n"


@pytest.mark.parametrize(
    ("rest", "old", "new", "risk"),
    [
        (CALL + DEPLOY, CALL, "", "Gate removed"),
        (CALL + DEPLOY, CALL + DEPLOY, DEPLOY + CALL, "Gate bypassed"),
        (
            GATE + "- {id: c, pipeline: {file: c.yaml, args: {ok: $g.approved}}}",
            "$g.approved",
            "true",
            "no longer passes on",
        ),
        (GATE + STOP + DEPLOY, STOP, "", "Guard removed"),
        (
            "- {id: g, gate: Go, restart: {step: g, when: '!$g.approved'}}",
            "'!$g.approved'",
            "'false'",
            "no longer restarts on",
        ),
        (
            "- {id: g, when: $args.ask, gate: Go}\nargs: {ask: true}",
            "true",
            "false",
            "Gate narrowed",
        ),
        (DEPLOY + "env: {DRY: 1}", "env: {DRY: 1}", "", "no longer has `env.DRY` set"),
        (
            "- {id: a, run: rm -rf *, cwd: build}",
            ", cwd: build",
            "",
            "no longer has `cwd` set",
        ),
        (
            "- {id: a, run: psql, input: SELECT 1}",
            "SELECT 1",
            "DROP TABLE a",
            "DROP TABLE",
        ),
        (
            "- {id: t, transform: ls}\n- {id: a, run: '${t.json | raw}'}",
            "ls",
            "rm",
            "run as shell code",
        ),
        (
            "- {id: l, loop: {over: [ls], steps: [{id: a, run: '${item | raw}'}]}}",
            "[ls]",
            "[ls, rm]",
            "run as shell code",
        ),
        (
            "- {id: a, run: curl -u $TOK}\nsecrets: [TOK]",
            "secrets: [TOK]",
            "",
            "Secret exposed",
        ),
        (
            "- {id: a, run: 'echo $${args.x}'}\nargs: {x: 1}",
            "$$",
            "$",
            "Command changed",
        ),
    ],
)
def test_a_risky_edit_fails_the_diff(here, rest, old, new, risk):
    here.write(CHILD, "c.yaml")
    here.write(f"name: main\nsteps:\n{rest}\n")
    here.write('pipelines = "."', ".squadron.toml")
    here.commit()
    here.edit(old, new)
    assert risk in here.sq("diff", "--fail-on-risk", code=1).stdout


def test_a_namesake_that_is_no_pipeline_is_passed_over(here):
    here.write(f"name: main\nsteps:\n{DEPLOY}")
    here.sq("compile", "main.yaml")
    here.write("a: 1\n---\nb: 2", "chart/main.yaml")
    here.sq("compile", "--check")


def test_a_misspelt_steps_key_does_not_hide_a_pipeline(here):
    here.write('pipelines = "."', ".squadron.toml")
    here.write("name: main\nstesp: []")
    assert 'did you mean "steps"' in here.sq("validate", code=1).stderr


LOOP = """
    name: main
    steps:
      - id: all
        loop:
          over: [a, b]
          steps:
            - id: check
              spawn: {task: Go, schema: {properties: {risk: {type: number}}}}
"""


@pytest.mark.parametrize(
    ("test", "code", "said"),
    [
        (
            "mocks: {spawn: {check_5: {output: {}}}}, assert: {status: completed}",
            1,
            '"check_5" is for a turn that its loop does not have',
        ),
        (
            "mocks: {spawn: {all/5/check: {output: {}}}}, assert: {status: completed}",
            1,
            '"all/5/check" is for a turn that its loop does not have',
        ),
        ("assert: {steps: {all/b/check: {runs: 0}}}", 1, "all/b/check"),
        (
            "mocks: {spawn: {check: {output: {risk: high}}}}, assert: {status: completed}",
            1,
            "does not fit the schema",
        ),
    ],
)
def test_a_mock_or_assertion_that_cannot_be_right_is_named(here, test, code, said):
    here.write(LOOP)
    here.write(f"pipeline: main.yaml\ntests: [{{name: a, {test}}}]", "main.test.yaml")
    assert said in here.sq("test", code=code).stderr
