"""`squadron-policy.yaml`: what is proved, what is refused, and by which commands."""

import json

import pytest

from tests.support.diffs import risks
from tests.support.policies import (
    ASK,
    FIX,
    GATE,
    POLICY,
    PUSH,
    STOP,
    TEST,
    both,
    errors,
    own,
    push,
    violations,
)

APPROVAL = "{name: r, steps: {run: git push}, require: {approval: true}}"
TESTED = "{name: r, steps: {run: git push}, require: {after: {run: pytest}}}"
JUDGES = "{name: r, steps: {kind: review}, require: {model: [opus]}}"
FRAIL = STOP.replace("Go", "'${args.x | json}'")


def run(script, name="cmd"):
    return f"{{id: {name}, run: {json.dumps(script)}}}"


def check(script):
    return own(run(script), "check: true")


def arm(when, body, default=""):
    arms = f"conditions: [{{when: '{when}', steps: [{body}]}}], default: [{default}]"
    return f"{{id: pick, branch: {{{arms}}}}}"


def rounds(body, keys):
    return f"{{loop: {{name: mend, max: 3, {keys}, steps: [{body}]}}}}"


def again(step, when, then):
    return own(step, f"restart: {{step: fix, when: '{when}', onExhaust: {then}}}")


LAX = own(TEST, "onError: continue")
UNCHECKED = [
    "pytest || true",
    "(cd api && pytest) || echo failed",
    "pytest && echo passed || exit 0",
    "if pytest; then echo passed; fi",
    "pytest &",
    "echo pytest",
    "ls # pytest",
    "set +e; pytest; ls",
]
FAILED = '$test.status == "failed"'
PASSED = """until: '$test.status == "completed"'"""


@pytest.mark.parametrize(
    "rule, steps",
    [
        (APPROVAL, [STOP, PUSH]),
        (APPROVAL, [GATE, PUSH]),
        (APPROVAL, [GATE, push("$ask.approved")]),
        (APPROVAL, [GATE, own(TEST, "when: '!$ask.approved'"), PUSH]),
        (APPROVAL, [own(GATE, "when: $args.x"), push("$args.x")]),
        (APPROVAL, [own(STOP, "onError: continue"), PUSH]),
        (APPROVAL, [both(GATE, TEST), PUSH]),
        (APPROVAL, [both(GATE, more=", failFast: false"), PUSH]),
        (APPROVAL, [arm("$args.x", GATE, GATE.replace("ask", "b")), PUSH]),
        (APPROVAL, [FIX, again(GATE, "!$ask.approved", "continue"), PUSH]),
        (APPROVAL, [rounds(f"{FIX}, {GATE}", "until: $ask.approved, on_exhaust: skip"), PUSH]),
        (APPROVAL, ["{id: kid, pipeline: gate.yaml}", PUSH]),
        (APPROVAL, ["{id: kid, pipeline: gate.yaml}", push('$kid.status == "completed"')]),
        (APPROVAL, [f"{{id: l, loop: {{over: $args.x, steps: [{GATE}, {PUSH}]}}}}"]),
        (TESTED, [GATE, TEST, push("$ask.approved")]),
        (APPROVAL, [ASK, push("$ask.approved && $args.x")]),
        (APPROVAL, [ASK, push("${ask.approved}")]),
        (APPROVAL, [ASK, push("$ask.json.approved == true")]),
        (APPROVAL, [ASK, "{id: b, gate: Go}", push("$ask.approved || $b.approved")]),
        (APPROVAL, [own(STOP, "when: $args.x"), push("$args.x")]),
        (APPROVAL, [ASK, arm("!$ask.approved", "", PUSH)]),
        (APPROVAL, [arm("$args.x", STOP, STOP.replace("ask", "b")), PUSH]),
        (APPROVAL, [ASK, own(TEST, "when: $ask.approved"), push("$test.exitCode == 0")]),
        (APPROVAL, [both(STOP, TEST), PUSH]),
        (APPROVAL, [both(ASK, more=", failFast: false"), push("$ask.approved")]),
        (APPROVAL, [FIX, again(ASK, "!$ask.approved", "fail"), PUSH]),
        (APPROVAL, [rounds(f"{FIX}, {ASK}", "until: $ask.approved"), PUSH]),
        (APPROVAL, ["{id: kid, pipeline: stops.yaml}", PUSH]),
        (APPROVAL, [STOP, "{id: kid, pipeline: pushes.yaml}"]),
        (APPROVAL, [ASK, "{id: k, pipeline: {file: ok.yaml, args: {ok: $ask.approved}}}"]),
        (APPROVAL, ["{review: {template: code, checkpoint: always}}", PUSH]),
        (APPROVAL, ["{id: ask, gate: {prompt: Go, input: [{name: act}]}}", push("$ask.json.input.act == push")]),
        (TESTED.replace("run: pytest", "kind: review"), [rounds("{review: {template: code}}", "until: review.pass"), PUSH]),
        (APPROVAL, [run("# git push\nls"), run("git stash push", "b")]),
        (APPROVAL, [run("git checkout ${args.x}"), run("$TOOL build", "b")]),
        (APPROVAL, [own(FIX, "permissions: sandboxed")]),
        (APPROVAL, [STOP, own(FIX, "permissions: full")]),
        (TESTED, [check("cd api && uv run pytest -q"), PUSH]),
        (TESTED, [check("pytest || { echo no; exit 1; }"), PUSH]),
        (TESTED, [own(check("pytest | tee log\nls"), "shell: bash"), PUSH]),
        (TESTED, [own(check("set -e\npytest\nls"), "shell: sh"), PUSH]),
        (TESTED.replace("pytest", "ci/all.sh"), [check("./ci/all.sh"), PUSH]),
        (TESTED, [TEST, PUSH]),
        (TESTED, [TEST, FIX, PUSH]),
        (TESTED.replace("git push", "make"), [run("pytest"), run("make", "b")]),
        (TESTED, [LAX, push('$test.status != "failed"')]),
        (TESTED, [FIX, again(LAX, FAILED, "fail"), PUSH]),
        (TESTED, [rounds(f"{FIX}, {TEST}", PASSED), PUSH]),
        (TESTED, [rounds(f"{FIX}, {TEST}", "until: action.success"), PUSH]),
        (JUDGES, ["{review: {template: code, model: opus}}"]),
        (JUDGES, ["{implement: {phase: 6, slice: 1, model: haiku, review: {template: code, model: opus}}}"]),
        (JUDGES, ["{fan_out: {models: [opus, opus], inner: {review: {template: code, model: '{model}'}}}}"]),
    ],
)  # fmt: skip
def test_what_is_proved(here, rule, steps):
    assert violations(here, rule, *steps, top="args: {x: {}}") == []


@pytest.mark.parametrize(
    "rule, steps, said",
    [
        (APPROVAL, [PUSH, STOP], '(main.yaml starts -> "push")'),
        (APPROVAL, [ASK, PUSH], 'starts -> "ask" is rejected -> "push"'),
        (APPROVAL, [ASK, push("$ask.approved || $args.x")], '"ask" is rejected'),
        (APPROVAL, [ASK, push("$ask")], '"ask" is rejected'),
        (APPROVAL, [own(STOP, "when: $args.x"), PUSH], '"ask" is skipped'),
        (APPROVAL, [own(FRAIL, "onError: continue"), PUSH], '"ask" fails'),
        (APPROVAL, [GATE, push("$ask.approved || $args.x")], '"ask" is rejected'),
        (APPROVAL, [GATE, arm("$ask.approved", TEST, PUSH)], '"ask" is rejected'),
        (APPROVAL, [own(GATE, "when: $args.x"), PUSH], '"ask" is skipped'),
        (APPROVAL, [both(GATE, PUSH)], "no approval"),
        (APPROVAL, [f"{{id: l, loop: {{over: [1], steps: [{GATE}]}}}}", PUSH], "no approval"),
        (TESTED, [GATE, TEST, push("!$ask.approved")], '"test" is skipped'),
        (APPROVAL, ["{id: ask, gate: true}", push("$ask.approved")], "no approval"),
        (APPROVAL, [arm("$args.x", STOP), PUSH], '"ask" is not reached'),
        (APPROVAL, [both(STOP, PUSH)], "no approval"),
        (APPROVAL, [both(f"{TEST}, {STOP}", more=", failFast: false"), PUSH], "no approval"),
        (APPROVAL, [f"{{id: l, loop: {{over: $args.x, steps: [{STOP}]}}}}", PUSH], "no approval"),
        (APPROVAL, [FIX, again(ASK, "!$ask.approved", "continue"), PUSH], "rejected"),
        (APPROVAL, [FIX, push("$ask.approved"), again(ASK, "true", "fail")], "no approval"),
        (APPROVAL, ["{id: kid, pipeline: asks.yaml}", PUSH], '"kid" completes without it'),
        (APPROVAL, ["{id: kid, pipeline: pushes.yaml}"], '"kid" calls pushes.yaml -> "push"'),
        (APPROVAL, ["{id: kid, pipeline: '${args.x}.yaml'}"], "known only at run time"),
        (APPROVAL, ["{id: any, run: '${args.x | raw}'}"], '"any" can run'),
        (APPROVAL, ['{id: p, run: "git  \\\\\\n push"}'], '"p" can run'),
        (APPROVAL, ["{review: {template: code, checkpoint: on-fail}}", PUSH], "no approval"),
        (APPROVAL.replace("true", "[lead]"), [STOP, PUSH], "no approval from lead"),
        (APPROVAL, [run("git -C site push")], '"cmd" can run'),
        (APPROVAL, [run("sudo /usr/bin/git -c a=b 'push'")], '"cmd" can run'),
        (APPROVAL, [run("git ${args.x} origin")], '"cmd" can run'),
        (APPROVAL.replace("git push", "^git push"), [run("cd a && git push")], '"cmd" can run'),
        (APPROVAL, [own(FIX, "permissions: full")], '"fix" has "permissions: full"'),
        *((TESTED, [run(script), PUSH], "before a step with run: pytest") for script in UNCHECKED),
        (TESTED, [own(run("pytest\nls"), "shell: sh"), PUSH], "before a step"),
        (TESTED, [own(run("pytest | tee log"), "shell: sh"), PUSH], "before a step"),
        (TESTED, [run("pytest"), FIX, PUSH], "on files that the step with run: pytest has not seen"),
        (TESTED.replace("git push", "release"), [run("pytest"), own(run("./release", "b"), "ships: true")], "has not seen"),
        (TESTED, [LAX, PUSH], '"test" fails -> "push"'),
        (TESTED, [own(TEST, "onError: skip"), push('$test.status != "failed"')], "fails"),
        (TESTED, [FIX, again(LAX, FAILED, "ask"), PUSH], '"test" fails'),
        (TESTED, [rounds(TEST, f"{PASSED}, on_exhaust: skip"), PUSH], '"test" fails'),
        (TESTED, ['{id: test, run: "# pytest\\nls"}', PUSH], "before a step with run: pytest"),
        (JUDGES, ["{review: {template: code, model: haiku}}"], 'use the model "haiku"'),
        (JUDGES, ["{review: {template: code, model: opus, fallback: [haiku]}}"], "haiku"),
        (JUDGES, ["{review: {template: code, model: '${args.x}'}}"], "only a run will know"),
        (JUDGES, ["{review: {template: code}}"], "names no model"),
        (JUDGES, ["{implement: {phase: 6, slice: 1, model: haiku, review: code}}"], "haiku"),
        ("{name: r, require: {model: opus}}", [rounds("{review: {template: code, model: opus}}", "until: review.pass, resolve: {model: haiku}")], "haiku"),
        ("{name: r, require: {budget: {usd: 2}}}", [FIX], "may spend more than usd: 2"),
        ("{name: r, steps: {permissions: edit}, require: {approval: true}}", [FIX], '"fix"'),
        ("{name: r, steps: {tags: live}, require: {approval: true}}", [own(TEST, "tags: [live]"), FIX], '"test"'),
        ("{name: r, steps: {id: 'f*'}, require: {budget: {usd: 2}}}", [own(FIX, "budget: {usd: 3}")], '"fix"'),
    ],
)  # fmt: skip
def test_what_is_refused(here, rule, steps, said):
    (found,) = violations(here, rule, *steps, top="args: {x: {}}")
    assert said in found


@pytest.mark.parametrize(
    "when, is_refused",
    [("true", True), ("$ask.approved", False), ('$run.status == "completed"', False)],
)
def test_finally_is_reached_past_every_gate(here, when, is_refused):
    found = violations(here, APPROVAL, STOP, top=f"finally: [{push(when)}]")
    assert [("finally follows a failure" in each) for each in found] == [
        True
    ] * is_refused


def test_a_no_in_a_sub_pipelines_finally_guards_nothing_after_it(here):
    here.write(f"name: kid\nsteps: [{TEST}]\nfinally: [{GATE}]", "last.yaml")
    assert violations(here, APPROVAL, "{id: kid, pipeline: last.yaml}", PUSH)


def test_a_run_that_a_no_has_stopped_is_completed_for_its_finally(here):
    cleanup = push('$run.status == "completed"')
    assert violations(here, APPROVAL, GATE, top=f"finally: [{cleanup}]")


@pytest.mark.parametrize(
    "confirm, count",
    [("false", 1), ("true", 1), ("{requiredApprovers: [lead]}", 0)],
)
def test_a_tool_needs_its_own_confirmation(here, confirm, count):
    tools = f"tools: {{up: {{description: d, run: git push, confirm: {confirm}}}}}"
    step = "{id: fix, spawn: {task: Go, agent: anthropic, tools: [up]}}"
    rule = APPROVAL.replace("true", "[lead, sre]")
    assert len(violations(here, rule, step, top=tools)) == count


def test_a_confirmed_tool_does_not_excuse_an_agent_with_a_shell(here):
    tools = "tools: {up: {description: d, run: git push, confirm: true}}"
    step = "{id: fix, spawn: {task: Go, agent: anthropic, tools: [up]}}"
    assert not violations(here, APPROVAL, step, top=tools)
    assert violations(here, APPROVAL, own(step, "permissions: full"), top=tools)


@pytest.mark.parametrize("command", ["validate", "run --dry-run"])
@pytest.mark.parametrize("key, what", [("tags", "tag"), ("id", "id")])
def test_a_rule_for_a_name_that_no_step_has_is_reported(here, command, key, what):
    rule = f"{{name: r, steps: {{{key}: [relaese]}}, require: {{approval: true}}}}"
    violations(here, rule, "{id: release, run: ls, tags: [release]}")
    said = here.sq(*command.split(), "main.yaml").stderr
    assert f"{POLICY}:1:" in said and 'did you mean "release"' in said
    assert f'warning: policy "r": no step has the {what} "relaese"' in said
    here.sq("validate", "--strict", "main.yaml", code=1)
    here.write(
        "name: b\nsteps: [{id: relaese, run: ls, tags: [relaese]}]", "ops/b.yaml"
    )
    assert "warning" not in here.sq(*command.split(), "main.yaml").stderr


def test_the_pipelines_own_settings_count(here):
    assert violations(here, TESTED, TEST, PUSH, top="onError: continue")
    assert not violations(here, APPROVAL, STOP, PUSH, top="onError: continue")
    capped = "{name: r, require: {budget: {usd: 2}}}"
    assert not violations(here, capped, FIX, top="budget: {usd: 2}")
    assert not violations(here, capped, TEST)
    here.write('model.default = "opus"', ".squadron.toml")
    assert not violations(here, JUDGES, "{review: {template: code}}")


def test_a_sub_pipelines_own_budget_counts(here):
    rule = "{name: r, steps: {kind: spawn}, require: {budget: {usd: 2}}}"
    for usd, count in (2, 0), (3, 1):
        here.write(f"name: kid\nbudget: {{usd: {usd}}}\nsteps: [{FIX}]", "kid.yaml")
        assert len(violations(here, rule, "{id: kid, pipeline: kid.yaml}")) == count


def test_a_sub_pipeline_is_proved_where_it_is_called(here):
    violations(here, APPROVAL, STOP, "{id: kid, pipeline: pushes.yaml}")
    assert errors(here, "main.yaml", "pushes.yaml") == []
    assert errors(here, "pushes.yaml")


@pytest.mark.parametrize(
    "command",
    [
        "compile",
        "run",
        "run --dry-run",
        "run --deployment",
        "deploy --dry-run",
        "serve",
    ],
)
def test_commands_refuse_a_violation(here, command):
    violations(here, APPROVAL, ASK, PUSH)
    before = here.files()
    said = here.sq(*command.split(), "main.yaml", code=1).stderr
    assert 'error: policy "r": "push" can run with no approval' in said
    assert here.files() == before


def test_a_runs_options_cannot_get_round_it(here):
    assert not violations(here, TESTED, TEST, PUSH)
    assert "is skipped" in here.sq("run", "main.yaml", "--from", "push", code=1).stderr
    assert not violations(here, JUDGES, "{review: {template: code, model: opus}}")
    assert (
        'model "haiku"'
        in here.sq("run", "main.yaml", "--model", "haiku", code=1).stderr
    )


def test_a_nearer_policy_does_not_hide_the_projects(here, monkeypatch):
    violations(here, APPROVAL)
    here.commit()
    here.write("rules: []", f"sub/{POLICY}")
    here.write(f"name: a\nsteps: [{PUSH}]", "sub/a.yaml")
    monkeypatch.chdir("sub")
    assert errors(here, "a.yaml")


@pytest.mark.parametrize(
    "rule, said",
    [
        (APPROVAL.replace("approval", "aproval"), 'unknown key "aproval"'),
        (APPROVAL.replace("git push", "'('"), "not a regular expression"),
        (APPROVAL.replace("git push", "'a{99999999999999}'"), "not a regular"),
        (APPROVAL.replace("true", "null"), '"approval" is empty'),
        (APPROVAL.replace("true", "false"), '"approval" cannot be false'),
        (JUDGES.replace("review", "reveiw"), '"kind" cannot be "reveiw"'),
    ],
)
def test_a_faulty_policy_stops_everything(here, rule, said):
    (found,) = violations(here, rule, TEST)
    assert said in found


def test_a_policy_as_windows_saves_it(here):
    violations(here, APPROVAL, PUSH)
    (here / POLICY).write_bytes(f"rules:\r\n  - {APPROVAL}\r\n".encode("utf-8-sig"))
    assert errors(here, "main.yaml")[0].startswith('"push" can run')


@pytest.mark.parametrize(
    "old, new, is_weaker",
    [
        ("git push|gh", "git push", True),
        ("[lead]", "[lead, bot]", True),
        ("[lead]", "true", True),
        ("[opus]", "[opus, haiku]", True),
        ("usd: 2", "usd: 3", True),
        ("after: {run: pytest}", "after: {run: pytest|ls}", True),
        ("steps: {", "steps: {id: a, ", True),
        ("rules: [", "rules: [] # ", True),
        ("git push|gh", "gh|git push|npm (run|publish)", False),
        ("name: r", "name: other", False),
        ("usd: 2", "usd: 1", False),
        ("after: {", "after: {id: t, ", False),
    ],
)
def test_diff_tells_a_weaker_policy_from_a_stricter(here, old, new, is_weaker):
    require = "approval: [lead], after: {run: pytest}, model: [opus], budget: {usd: 2}"
    violations(
        here, f"{{name: r, steps: {{run: git push|gh}}, require: {{{require}}}}}"
    )
    here.commit()
    here.edit(old, new, POLICY)
    found = [risk.partition(":")[0] for risk in risks(here, "main.yaml")]
    assert found == ["Policy weakened"] * is_weaker
    (here / POLICY).unlink()
    assert risks(here, "main.yaml")


@pytest.mark.parametrize(
    "when, warns",
    [
        ("false", True),
        ("1 > 2", True),
        ("$args.x && !$args.x", True),
        ("$args.x > 5 && $env.A && $args.x < 3", True),
        ('$args.x == "a" && $args.x == "b"', True),
        ("$args.x > 1 && $args.x < 2", False),
        ('$args.x == "" && $args.x == 0', False),
        ('$args.x != "a" && $args.x != "b" && $args.x', False),
    ],
)
def test_a_when_that_cannot_hold(here, when, warns):
    here.write(f"name: a\nargs: {{x: {{}}}}\nsteps: [{push(when)}]")
    assert ("never runs" in here.sq("validate", "main.yaml").stderr) == warns
