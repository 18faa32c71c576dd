"""Diagnostics and quick fixes, for text that has not been saved."""

import pytest
from lsprotocol import types

from tests.support.editor import SHARED_SERVER

pytestmark = SHARED_SERVER

GOOD = """\
name: release
steps:
  - id: approve
    gate: {prompt: Ship it, onReject: fail}
  - id: ship
    run: echo 🚀🚀 ${approve.approved}
"""
BAD = GOOD.replace("${approve", "${aprove")
CALLER = "name: caller\nsteps:\n  - {id: call, pipeline: child.yaml}\n"
ASKER = """\
name: asker
steps:
  - {id: build, run: make}
  - {id: ask, spawn: {task: {file: prompts/ask.md}}}
"""
NO_APROVE = ['no step is called "aprove"']


async def test_a_mistake_is_shown_and_cleared_as_it_is_typed(editor):
    await editor.type(BAD)
    [found] = editor.diagnostics()
    assert found.message == 'no step is called "aprove"\ndid you mean "approve"?'
    assert found.severity == types.DiagnosticSeverity.Error
    await editor.type(GOOD)
    assert editor.diagnostics() == []


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text", [BAD, "steps: [{id: approve, run: '🚀\u2028 ${aprove.approved}'}]\nname: a"]
)
async def test_positions_are_the_editors_own(editor, bom, end, text):
    text = bom + text.replace("\n", end)
    await editor.type(text)
    assert editor.covered(editor.diagnostics()[0].range) == "${aprove.approved}"
    fixed = text.replace("aprove", "approve")
    assert await editor.fixes() == {"Change to approve": fixed}


async def test_a_sub_pipelines_mistake_goes_to_its_own_file(editor):
    editor.save("child.yaml", "\ufeff" + BAD.replace("\n", "\r\n"))
    await editor.type(CALLER)
    assert (editor.messages(), editor.messages("child.yaml")) == ([], NO_APROVE)
    await editor.type(GOOD, "child.yaml")
    assert editor.messages("child.yaml") == []
    await editor.type(BAD, "child.yaml")
    assert editor.messages("child.yaml") == NO_APROVE
    await editor.close("child.yaml")
    assert editor.messages("child.yaml") == NO_APROVE
    await editor.close("main.yaml")
    assert editor.messages("child.yaml") == []


async def test_an_unsaved_sub_pipeline_is_seen_by_its_caller(editor):
    await editor.type(CALLER)
    assert editor.messages()[0].startswith("there is no file")
    await editor.type(GOOD, "child.yaml")
    assert editor.messages() == []
    await editor.type(GOOD + "args: {tag: {required: true}}\n", "child.yaml")
    assert "tag" in editor.messages()[0]


async def test_a_save_picks_up_changes_on_the_disk(editor):
    editor.save("child.yaml", BAD)
    await editor.type(CALLER)
    assert editor.messages("child.yaml") == NO_APROVE
    editor.save("child.yaml", GOOD)
    saved = types.DidSaveTextDocumentParams(editor.document("main.yaml"))
    editor.client.text_document_did_save(saved)
    await editor.settle()
    assert editor.messages("child.yaml") == []


async def test_a_prompt_file_is_checked_though_its_pipeline_is_not_open(editor):
    editor.save("main.yaml", ASKER)
    editor.save("prompts/ask.md", "Fine.")
    await editor.type("Read this:\n${biuld.stdout}\n", "prompts/ask.md")
    assert editor.messages("prompts/ask.md") == ['no step is called "biuld"']
    [fixed] = (await editor.fixes("prompts/ask.md")).values()
    await editor.type(fixed, "prompts/ask.md")
    assert (fixed, editor.messages("prompts/ask.md")) == (
        "Read this:\n${build.stdout}\n",
        [],
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("compose.yaml", "services:\n  web: {image: nginx}\n"),
        ("ci.yml", "name: ci\non: push\njobs:\n  a:\n    steps: [{id: a, run: ls}]\n"),
        ("cloudbuild.yaml", "steps:\n  - {name: docker, id: a, args: [build]}\n"),
        ("azure.yml", "name: a\ntrigger: [main]\nsteps:\n  - script: make\n"),
        ("buildkite.yml", "steps:\n  - {label: a, command: make}\n  - wait\n"),
        ("broken.yaml", "a: [1\nb: 2\n"),
        ("package.json", '{"name": "a"}'),
        ("notes.md", "${nothing.json}"),
    ],
)
async def test_other_files_get_none(editor, name, text):
    await editor.type(text, name)
    assert editor.messages(name) == []


async def test_a_pipeline_that_is_opened_half_typed_gets_its_syntax_error(editor):
    await editor.type(GOOD + '  - id: more\n    run: "echo\n')
    [message] = editor.messages()
    assert message.startswith("invalid YAML")


async def test_a_test_file_has_its_own_schema(editor):
    text = "pipeline: main.yaml\ntests:\n  - name: a\n    mokcs: {}\n    assert: {status: completed}\n"
    await editor.type(text, "main.test.yaml")
    assert 'unknown key "mokcs" in each entry of "tests"' in editor.messages(
        "main.test.yaml"
    )
    fixes = await editor.fixes("main.test.yaml")
    assert fixes == {"Change to mocks": text.replace("mokcs", "mocks")}


async def test_the_policy_is_checked_and_enforced(editor):
    name = "squadron-policy.yaml"
    policy = "rules:\n  - name: pushes\n    steps: {run: git push}\n    require: {approval: true}\n"
    editor.save(name, policy)
    await editor.type("name: a\nsteps:\n  - {id: push, run: git push}\n")
    [violation] = editor.messages()
    assert "pushes" in violation
    await editor.type(policy.replace("git push", "rm"), name)
    assert (editor.messages(), editor.messages(name)) == ([], [])
    await editor.type(policy.replace("approval", "aproval"), name)
    assert editor.messages(name) == ['unknown key "aproval" in "require"']


FIXED = """\
name: a
args: {image: web, flag: {type: string}}
steps:
  - {id: build, run: make}
  - id: audit
    spawn: {task: Look, schema: {properties: {risk: {enum: [low, high]}}}}
  - review: {name: check, template: code}
  - id: last
    %s
"""


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("run: a\n    tiemout: 5", "run: a\n    timeout: 5"),
        ("run: a\n    onError: contnue", "run: a\n    onError: continue"),
        ("run: a\n    restart: biuld", "run: a\n    restart: build"),
        ("run: a\n    type: spawn", "run: a\n    type: run"),
        ("run: a\n    retry: '3'", "run: a\n    retry: 3"),
        ("run: ${args.imag}", "run: ${args.image}"),
        ("run: a ${image}", "run: a ${args.image}"),
        ("run: a $build.stdout", "run: a ${build.stdout}"),
        ("run: ${build.stdot}", "run: ${build.stdout}"),
        ("run: ${audit.json.rsk}", "run: ${audit.json.risk}"),
        ("run: ${build | lnes}", "run: ${build | lines}"),
        ("run: ${build | tail}", "run: ${build | tail(50)}"),
        ("run: ${run.ulr}", "run: ${run.url}"),
        ('run: "${build | join}"', r'run: "${build | join(\", \")}"'),
        ("spawn: {task: a $build.stdout}", 'spawn: {task: "a ${build.stdout}"}'),
        ("spawn: See ${image}", "spawn: See ${args.image}"),
        ("spawn: See ${a b}", "spawn: See $${a b}"),
        ("transform: $build.stdout more", "transform: ${build.stdout} more"),
        ("python: tools.work", "python: tools:work"),
        ("pipeline: ./mian.yaml", "pipeline: ./mean.yaml"),
        ("dispatch: {model: {image}}", 'dispatch: {model: "{image}"}'),
        (
            "gate: {review_from: chek, judge_from: check}",
            "gate: {review_from: check, judge_from: check}",
        ),
        ("gate: {prompt: a, autoApprove: no}", "gate: {prompt: a, autoApprove: false}"),
        *(
            (f"run: a\n    when: {wrong}", f"run: a\n    when: {right}")
            for wrong, right in [
                ("$build = 1", "$build == 1"),
                ("$build and $audit", "$build && $audit"),
                ("not $build", '"! $build"'),
                ("build.json", "$build.json"),
                ("$build.json[0]", "$build.json.0"),
                ("$build.status == faild", "$build.status == failed"),
                ('$audit.json.risk == "hihg"', '$audit.json.risk == "high"'),
                ('$check.verdict == "pass"', '$check.verdict == "PASS"'),
            ]
        ),
    ],
)
async def test_quick_fix(editor, wrong, right):
    editor.save("mean.yaml", GOOD)
    await editor.type(FIXED % wrong)
    assert next(iter((await editor.fixes()).values())) == FIXED % right


async def test_a_missing_name_is_added(editor):
    text = "# Ours.\nsteps:\n  - {id: a, run: ls}\n"
    await editor.type(text)
    fixed = text.replace("steps", "name: main\nsteps")
    assert await editor.fixes() == {"Add name: main": fixed}


async def test_a_hint_that_gives_no_text_has_no_fix(editor):
    await editor.type(FIXED % "run: a\n    timeout: soon")
    assert (len(editor.messages()), await editor.fixes()) == (1, {})
