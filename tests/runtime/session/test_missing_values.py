"""A missing value stops the step that reads it, before that step does anything."""

import pytest

from squadron_gen.project.programs import Program
from squadron_gen.runs.dry import dry_run
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.testing import run_mocked

SOURCES = """\
name: main
args: {opt: {type: string}, map: {default: {}}}
steps:
  - {id: x, run: "echo '{\\"n\\": 1, \\"list\\": []}'"}
  - {id: off, when: $x.json.n == 0, run: echo off}
"""
CHILD = {"child.yaml": "name: child\nargs: {a: b}\nsteps: [{id: t, run: touch ran}]"}
AFTER = "{id: after, run: touch after}"
GATE = "{id: g, gate: Go on}"


def with_steps(*steps, top=""):
    return SOURCES + "".join(f"  - {step}\n" for step in steps) + top


@pytest.mark.parametrize(
    "written",
    [
        "x.json.dir",
        "x.json.list | first",
        "x.stdout | first",
        "off.stdout",
        "off",
        "args.opt",
        "args.map.dir",
        "env.NOT_SET",
        "env.NOT_SET | lines | first",
    ],
)
def test_a_command_does_not_run_without_its_value(offline, tmp_path, written):
    step = f"{{id: clean, run: 'rm -rf ./data/${{{written}}}/*'}}"
    run = offline(with_steps(step), files={"data/kept/file": "text"})
    assert run.statuses["clean"] == "failed"
    assert f'write ${{{written} | default("...")}}' in run.json["error"]
    assert (tmp_path / "data/kept/file").exists()
    run.edit(f"{written}}}", f'{written} | default("kept")}}')
    assert run.resume().status == "completed"
    assert [each.name for each in (tmp_path / "data").rglob("*")] == ["kept"]


def test_an_item_that_lacks_a_field_fails_its_turn(offline):
    body = "[{id: t, run: 'echo ${item.n} >> log'}]"
    run = offline(
        with_steps(f"{{id: l, loop: {{over: [{{n: 1}}, {{}}], steps: {body}}}}}")
    )
    assert "${item.n} has no value" in run.json["error"]
    assert run.lines() == ["1"]


RAN = "[{id: t, run: touch ran}]"
READERS = [
    "run: 'touch ran ${off.stdout}'",
    "run: touch ran, cwd: '${off.stdout}'",
    "run: touch ran, env: {A: '${args.opt}'}",
    "run: touch ran, env: {A: '${env.NOT_SET}'}",
    "run: touch ran, input: $off.stdout",
    "wait: {until: 'touch ran ${env.NOT_SET}'}",
    "python: {call: 'os:mkdir', args: {path: $off.json}}",
    "pipeline: {file: child.yaml, args: {a: $off.json}}",
    "spawn: {task: Go, cwd: '${x.json.dir}'}",
    "transform: '${x.json.dir}/a'",
    "transform: '${x.stdout | first}'",
    "run: touch ran, when: $x.json.score < 5",
    "run: touch ran, when: $x.json.score != 5",
    "run: touch ran, when: '${x.json.score} == 5'",
    f"branch: {{conditions: [{{when: $x.json.score < 5, steps: []}}], default: {RAN}}}",
    f"branch: {{conditions: [{{when: $x.json.n, steps: {RAN}}}]}}, cwd: '${{off}}'",
    f"parallel: {{branches: {{a: {RAN}}}}}, env: {{A: '${{off}}'}}",
    f"loop: {{over: $x.json.items, steps: {RAN}}}",
    "loop: {max: 2, until: $x.json.score > 5, steps: [{id: t, run: 'true'}]}",
    "run: 'true', restart: {step: s, when: $x.json.score < 5}",
]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("policy", ["fail", "continue", "skip"])
def test_it_is_an_ordinary_failure_of_the_step(offline, tmp_path, reader, policy):
    step = f"{{id: s, onError: {policy}, {reader}}}"
    run = offline(with_steps(step, AFTER, GATE), files=CHILD)
    for _ in ("the first pass", "its replay"):
        assert run.statuses["s"] == ("skipped" if policy == "skip" else "failed")
        assert 'default("...")' in run.json["steps"]["s"]["error"]
        assert not (tmp_path / "ran").exists()
        assert (tmp_path / "after").exists() == (policy != "fail")
        run.resume()


@pytest.mark.parametrize(
    "setting",
    [
        "cwd: '${args.opt}'",
        "cwd: '${args.map.dir}'",
        "env: {A: '${args.opt}'}",
        "env: {A: 'lib:${env.NOT_SET}'}",
    ],
)
def test_no_command_runs_under_a_setting_that_has_no_value(offline, setting):
    run = offline(with_steps(top=setting))
    assert "has no value" in run.json["error"]
    assert run.statuses.get("x") != "completed"


def test_a_variable_may_come_from_another_layer_or_be_overridden(offline):
    inner = "[{id: t, run: 'echo $B $C', env: {C: own}}]"
    env = "{B: '${env.A}', C: '${env.NOT_SET}'}"
    step = f"{{id: l, env: {env}, loop: {{over: 1, steps: {inner}}}}}"
    assert offline(with_steps(step, top="env: {A: top}")).output == ["top own"]


def test_only_the_branch_that_lacks_a_value_fails(offline):
    branches = "{a: [{id: a, run: 'echo ${off}'}], b: [{id: b, run: echo}]}"
    run = offline(
        with_steps(f"{{id: p, parallel: {{failFast: false, branches: {branches}}}}}")
    )
    assert (run.statuses["a"], run.statuses["b"]) == ("failed", "completed")


@pytest.mark.parametrize(
    "reader",
    [
        "transform: a, when: $x.json.score == null",
        "transform: a, when: '!($x.json.score != null && $x.json.score < 5)'",
        "transform: a, when: '!$x.json.flag'",
        "transform: a, when: '!($off.json.score > 5)'",
        "transform: a, when: '${x.json.score | default(9)} > 5'",
        "transform: a, when: '!$env.NOT_SET && !$args.opt'",
        "transform: '${off.json.n}${off.stdout | lines}${x.stdout | first | default(1)}'",
        "gate: {prompt: '${x.json.dir}', preview: $x.json.dir, autoApprove: true}",
        "run: 'echo ${x.error}'",
        "pipeline: {file: child.yaml, args: {a: $args.opt}}",
    ],
)
def test_what_stays_lenient(offline, reader):
    run = offline(with_steps(f"{{id: s, {reader}}}"), files=CHILD)
    assert (run.status, run.statuses["s"]) == ("completed", "completed")


def test_a_later_step_is_absent_until_it_has_run_and_then_needs_the_field(offline):
    first = "{id: a, run: 'echo [${b.json.hint}] >> log'}"
    run = offline(with_steps(first, "{id: b, run: 'echo {}', restart: a}"))
    assert run.lines() == ["[]"]
    assert "${b.json.hint} has no value" in run.json["error"]


def test_a_step_that_the_run_starts_after_needs_no_values(offline):
    arm = "{conditions: [{when: $x.json.n, steps: [{id: t, run: 'ls ${off}'}]}]}"
    steps = "{id: a, run: 'ls ${off}'}", f"{{id: b, cwd: '${{off}}', branch: {arm}}}"
    run = offline(with_steps(*steps, AFTER), passed_over=["x", "off", "a", "b"])
    assert (run.status, run.statuses["after"]) == ("completed", "completed")


def test_an_absent_value_is_null_in_a_json_template(offline):
    template = '{"n": ${off.json}, "text": "${off.json}", "list": [${args.opt}]}'
    run = offline(with_steps(f"{{id: s, transform: '{template}'}}"))
    assert run.output == {"n": None, "text": "", "list": [None]}


@pytest.mark.parametrize("word", ["false", "False", "NO", "off", "0", "no\n"])
def test_words_that_mean_false(offline, monkeypatch, word):
    monkeypatch.setenv("DEPLOY", word)
    tests = ["$env.DEPLOY", "$args.opt", "$r.json.ok", "$r.json.ok != false"]
    steps = [f"{{id: s{n}, when: {test}, run: ls}}" for n, test in enumerate(tests)]
    text = with_steps("{id: r, transform: {ok: $args.opt}}", *steps)
    run = offline(text, {"opt": word})
    assert {run.statuses[f"s{n}"] for n in range(4)} == {"skipped"}
    monkeypatch.setenv("DEPLOY", "Yes")
    run = offline(text, {"opt": "Yes"})
    assert {run.statuses[f"s{n}"] for n in range(4)} == {"completed"}


@pytest.mark.parametrize("written", ["$a.stdout", "$a", "'${a.stdout}'"])
def test_input_passes_what_was_printed(offline, tmp_path, written):
    steps = (
        "{id: a, run: printf ' a\\n\\n'}",
        f"{{id: b, input: {written}, run: cat >copy}}",
    )
    assert offline(with_steps(*steps)).status == "completed"
    assert (tmp_path / "copy").read_bytes() == b" a\n\n"


@pytest.mark.parametrize(
    ("printed", "status"), [("\\377", "failed"), ("\\357\\277\\275", "completed")]
)
def test_input_is_refused_if_it_would_be_corrupted(offline, tmp_path, printed, status):
    steps = (
        f"{{id: a, run: printf '{printed}'}}",
        "{id: b, input: $a.stdout, run: cat >c}",
    )
    run = offline(with_steps(*steps))
    assert run.statuses["b"] == status
    assert (tmp_path / "c").exists() == (status == "completed")


# Agents


def asking(*steps, more=""):
    agent = f"{{id: r, spawn: {{agent: anthropic, model: sonnet, task: Rate{more}}}}}"
    return f"name: main\nsteps: [{', '.join([agent, *steps])}]"


SHIP = "{id: ship, run: touch shipped}"
RESTART = "{id: s, run: 'true', restart: {step: r, when: $r.json.score < 80}}"
UNBLOCKED = "{id: s, run: touch shipped, when: '!$r.json.blocked'}"


@pytest.mark.parametrize(
    ("step", "field"), [(RESTART, "score"), (UNBLOCKED, "blocked")]
)
def test_an_agent_is_asked_once_more_and_then_its_reader_fails(
    offline, model, tmp_path, step, field
):
    model.queue("Score: 20/100", "As I said, 20.")
    run = offline(asking(step, SHIP))
    assert len(model.requests) == 2
    assert f"It must have: {field}." in model.requests[1].prompt
    assert (run.statuses["r"], run.statuses["s"]) == ("completed", "failed")
    assert f"${{r.json.{field}}} has no value" in run.json["error"]
    assert not (tmp_path / "shipped").exists()


def test_the_second_reply_is_used(offline, model):
    model.queue("Score: 90/100", '{"score": 90}')
    assert offline(asking(RESTART, SHIP)).status == "completed"


@pytest.mark.parametrize(
    "step",
    [
        "{id: s, when: '!$r.json.ok', run: 'echo ${r.json.why}'}",
        "{id: s, run: 'echo ${r.json.why | default(none)}'}",
        "{id: s, run: ls, when: $r.json.n != null && $r.json.n > 1}",
        "{id: s, gate: {prompt: '${r.json.why}', autoApprove: true}}",
        "{id: b, branch: {conditions: [{when: '!$r.json.ok', steps: [{id: s, transform: $r.json.why}]}]}}",
    ],
)
def test_an_agent_is_not_asked_for_a_field_that_may_not_be_read(offline, model, step):
    model.queue('{"ok": true}')
    assert offline(asking(step)).status == "completed"
    assert len(model.requests) == 1


TWO = 'You asked for {"approved": true} or not. My answer: {"approved": false}'
IF_APPROVED = "{id: s, when: $r.json.approved, run: touch shipped}"


@pytest.mark.parametrize("more", ["", ", schema: {required: [approved]}"])
@pytest.mark.parametrize(
    ("second", "status"), [(TWO, "failed"), ('{"approved": false}', "completed")]
)
def test_a_reply_with_two_answers_is_not_guessed_at(
    offline, model, tmp_path, more, second, status
):
    model.queue(TWO, second)
    run = offline(asking(IF_APPROVED, more=more))
    assert 'different values for "approved"' in model.requests[1].prompt
    assert run.status == status
    assert not (tmp_path / "shipped").exists()


def test_a_loop_does_not_take_an_example_for_the_list(offline, model):
    model.queue('Like [{"n": 1}], I found [{"n": 2}]', '[{"n": 2}]')
    loop = "{id: l, loop: {over: $r.json, steps: [{id: s, transform: $item.n}]}}"
    assert offline(asking(loop)).output == [2]


def test_other_json_in_a_reply_does_not_hide_the_answer(offline, model):
    model.queue('I read {"name": "app"}, so {"approved": true}')
    assert offline(asking(IF_APPROVED)).statuses["s"] == "completed"


def test_a_dispatch_is_asked_once_more_too(offline, model):
    model.queue("Yes", '{"approved": true}')
    first = "{id: r, dispatch: {model: sonnet, prompt: Rate}}"
    assert offline(f"steps: [{first}, {IF_APPROVED}]").statuses["s"] == "completed"


def test_a_new_reader_does_not_make_a_finished_agent_look_changed(offline, model):
    model.queue('{"approved": true}')
    run = offline(asking(GATE))
    run.edit(GATE, f"{GATE}, {IF_APPROVED}")
    # The new step stands behind the gate, which therefore asks again.
    assert run.answer().status == "halted"
    assert run.answer().statuses["s"] == "completed"
    assert len(model.requests) == 1


# Runs that an earlier release began


@pytest.mark.parametrize("reader", READERS[11:13] + READERS[15:16] + READERS[9:10])
def test_new_work_in_an_older_run_fails_and_stays_failed(offline, reader):
    step = f"{{id: s, onError: continue, {reader}}}"
    run = offline(with_steps(GATE, step, AFTER, "{id: h, gate: Again}"), edition=1)
    assert run.answer().statuses["s"] == "failed"
    assert run.answer().statuses["s"] == "failed"


@pytest.mark.parametrize("reader", [READERS[n] for n in (0, 2, 7, 9, 11, 12, 14, 19)])
def test_what_an_older_run_has_finished_replays(offline, monkeypatch, reader):
    with monkeypatch.context() as earlier:
        earlier.setattr(
            "squadron_gen.runtime.session.reading.note_missing", lambda _: None
        )
        text = with_steps(f"{{id: s, {reader.replace('touch ran $', 'echo $')}}}", GATE)
        run = offline(text, files=CHILD, edition=1)
    before = run.statuses["s"]
    assert (run.answer().status, run.statuses["s"]) == ("completed", before)


# Runs with made-up results

MOCKED = """\
name: main
args: {opt: {type: string}}
steps:
  - {id: r, spawn: Rate}
  - {id: low, when: $r.json.score < 80, run: ls}
  - {id: clean, run: 'rm -rf data/${r.json.dir}/$(( ${r.json.n} ))'}
"""


def test_a_sandbox_test_has_stand_ins_for_what_a_mock_leaves_out(tmp_path):
    (path := tmp_path / "main.yaml").write_text(MOCKED)
    run = run_mocked(path)
    assert run.status == "completed"
    assert "rm -rf data/example-dir/" in run.steps["clean"]["output"]["command"]


@pytest.mark.parametrize("written", ["low.stdout", "args.opt"])
def test_a_sandbox_test_fails_where_no_mock_could_give_the_value(tmp_path, written):
    (path := tmp_path / "main.yaml").write_text(MOCKED.replace("r.json.dir", written))
    assert f"${{{written}}} has no value" in run_mocked(path).error


def test_a_dry_run_goes_past_the_fields_that_no_step_has_made(tmp_path):
    (path := tmp_path / "main.yaml").write_text(MOCKED)
    launch = Launch("main", str(path), cwd=str(tmp_path))
    assert dry_run(Program(path), launch, Reporter()).status == "completed"


def test_on_prefect_a_run_fails_at_a_missing_value_and_resumes_with_a_default(project):
    steps = (
        "{id: b, input: $x.stdout, run: cat > copy}",
        "{id: c, run: 'ls ${x.json.dir}'}",
    )
    (path := project.folder / "main.yaml").write_text(with_steps(*steps))
    assert "has no value" in project.sq("run", "main.yaml", code=1).json["error"]
    assert (project.folder / "copy").read_text().endswith("}\n")
    assert "has no value" in project.sq("resume", "latest", code=1).json["error"]
    path.write_text(path.read_text().replace("dir}", 'dir | default("copy")}'))
    assert project.sq("resume", "latest").json["output"] == "copy"
