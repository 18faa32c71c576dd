"""Completion, mostly on text that is not yet valid."""

import pytest

from tests.support.editor import CURSOR, SHARED_SERVER, applied

pytestmark = SHARED_SERVER

HEAD = """\
name: a
args: {image: web, tag: latest}
env: {REGION: eu}
tools:
  lookup: {description: Look up, run: ls}
steps:
  - {id: build, run: make, output: built}
  - id: audit
    spawn:
      task: Look
      schema:
        properties:
          risk: {type: number}
          hosts: {type: array, items: {properties: {address: {}}}}
  - id: approve
    gate: {prompt: Go?, input: [{name: reason}, {name: ticket}]}
  - review: {name: check, template: code}
"""
TAIL = "\n  - {id: later, run: ls}\n"


@pytest.mark.parametrize(
    "tail", ["", TAIL, '\n  - id: b\n    ru\n  - id: c\n    run: "']
)
@pytest.mark.parametrize(
    ("typed", "some", "none"),
    [
        ("- id: x\n    ‸", "run when spawn", "id step_type"),
        ("- id: x\n    wh‸", "when", "id"),
        ("- ‸", "id review", "step_type"),
        ("- {id: x, ti‸", "timeout", "id"),
        ("- id: x\n    spawn:\n      ta‸", "task model", "run"),
        ("- id: x\n    loop:\n      ‸", "over max", "run"),
        ("- id: x\n    loop:\n      over: 3\n      ‸", "as steps", "max over"),
        ("- loop:\n      max: 3\n      ‸", "until", "over"),
        ("- id: x\n    onError: ‸", "fail skip continue", "run"),
        ("- id: x\n    parallel: {failFast: ‸}", "true false", "run"),
        ("- review: {checkpoint: on-‸", "on-fail never", "run"),
        ("- id: x\n    when: $‸", "build built audit check args", "x item"),
        ("- id: x\n    run: echo ${bu‸", "build", "x"),
        ('- id: x\n    run: "echo ${build.‸', "stdout exitCode json", "approved"),
        ("- id: x\n    run: |\n      a\n      b ${audit.‸}", "risk status", "exitCode"),
        ("- id: x\n    when: $audit.json.‸", "risk hosts", "status"),
        ("- id: x\n    when: $audit.json.hosts.0.‸", "address", "risk"),
        ("- id: x\n    when: $approve.‸", "approved comment", "stdout"),
        ("- id: x\n    when: $approve.json.input.‸", "reason ticket", "approved"),
        ("- id: x\n    when: $check.‸", "verdict score", "exitCode"),
        ("- id: x\n    run: a ${args.‸", "image tag", "build"),
        ("- id: x\n    run: a ${env.‸", "REGION", "image"),
        ("- id: x\n    run: a ${run.‸", "id costUsd", "stdout"),
        ("- id: x\n    run: a ${build | lines | ‸", "join tail raw", "build"),
        ('- dispatch: {prompt: "For {‸"}', "image tag", "build"),
        ("- id: x\n    spawn:\n      model: ‸", "opus sonnet", "task"),
        ("- id: x\n    spawn:\n      fallback: [opus, so‸", "sonnet", "task"),
        ("- id: x\n    spawn:\n      fallback:\n        - so‸", "sonnet", "task"),
        ("- id: x\n    spawn: {task: a, tools: [‸]}", "lookup", "build"),
        ("- id: x\n    run: a\n    restart: ‸", "build x", "later"),
        ("- gate:\n      review_from: ‸", "check", "later"),
        (
            "- id: x\n    loop:\n      as: host\n      steps:\n        - run: a ${‸",
            "host index build",
            "x",
        ),
    ],
)
async def test_what_is_offered(editor, typed, some, none, tail):
    await editor.type(f"{HEAD}  {typed}{tail}")
    offered = (await editor.completions()).keys()
    assert offered >= set(some.split())
    assert not offered & set(none.split())


@pytest.mark.parametrize(
    ("typed", "label", "result"),
    [
        ("    wh‸", "when", "    when: "),
        ("    w‸hn: a", "when", "    when: a"),
        ("    run: 🚀 ${au‸d.json}", "audit", "    run: 🚀 ${audit.json}"),
    ],
)
async def test_the_whole_word_is_replaced(editor, typed, label, result):
    await editor.type(f"{HEAD}  - id: x\n{typed}")
    item = (await editor.completions())[label]
    assert applied(editor.text("main.yaml"), [item.text_edit]).endswith(f"x\n{result}")
    assert item.documentation


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("new.yaml", "‸", "steps"),
        ("new.yaml", "name: a\nst‸", "steps"),
        ("a.test.yaml", "tests:\n  - mo‸", "mocks"),
        ("squadron-policy.yaml", "rules:\n  - require:\n      ‸", "approval"),
    ],
)
async def test_each_kind_of_file_has_its_keys(editor, name, text, label):
    await editor.type(text, name)
    assert label in await editor.completions()


async def test_nothing_is_offered_in_another_tools_file(editor):
    await editor.type("services: {}\n‸", "compose.yaml")
    assert await editor.completions() == {}


async def test_a_sub_pipelines_arguments(editor):
    editor.save("child.yaml", HEAD)
    call = "  - id: x\n    pipeline:\n      file: child.yaml\n      args:\n        "
    await editor.type(f"name: b\nsteps:\n{call}tag: a\n        ‸")
    assert list(await editor.completions()) == ["image"]


async def test_a_prompt_file_sees_what_its_step_sees(editor):
    editor.save("ask.md", "Hello")
    inner = "[{id: ask, spawn: {task: {file: ask.md}}}]"
    await editor.type(f"{HEAD}  - {{id: x, loop: {{over: 2, as: n, steps: {inner}}}}}")
    await editor.type("See ${‸", "ask.md")
    assert (await editor.completions()).keys() >= {"n", "build"}


async def test_no_request_fails_while_a_file_is_being_typed(editor):
    await editor.type(HEAD)
    answered = 0
    for end in range(0, len(HEAD), 7):
        await editor.type(HEAD[:end] + CURSOR)
        answered += bool(await editor.completions())
        await editor.hover()
        await editor.definition()
        assert not any("stopped early" in message for message in editor.messages())
    assert answered > 10
