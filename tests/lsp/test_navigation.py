"""Hover, go to definition and rename."""

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tests.support.editor import CURSOR, SHARED_SERVER

pytestmark = SHARED_SERVER

PIPELINE = """\
name: a
args:
  image: {default: web, description: What to build}
tools:
  lookup: {description: Look up, args: {term: {}}, run: "grep ${term}"}
steps:
  - id: build
    description: Makes the image.
    run: make ${args.image}
  - id: audit
    spawn:
      task: {file: ask.md}
      model: opus
      tools: [lookup]
      schema: {properties: {risk: {type: number, description: From 0 to 10}}}
  - id: all
    when: $audit.json.risk < 5
    loop:
      over: ${build.stdout | lines}
      as: host
      steps:
        - {id: ship, run: "ship ${host} ${OUT}"}
  - {id: call, pipeline: child.yaml, onError: skip, restart: build}
"""
HALF_TYPED = ["", '  - id: more\n    run: "echo ${\n    whe\n']


def at(text, marked):
    """The text with the cursor where `marked`, a part of it, has it."""
    plain = marked.replace(CURSOR, "")
    assert plain in text
    return text.replace(plain, marked, 1)


@pytest.fixture(autouse=True)
def files(editor):
    editor.save("ask.md", "Audit 🚀\r\n🚀 ${build.stdout}, after the build.\r\n")
    editor.save("child.yaml", "name: b\nsteps:\n  - {id: build, run: ls}\n")


@pytest.mark.parametrize("tail", HALF_TYPED)
@pytest.mark.parametrize(
    ("marked", "said"),
    [
        ("${bu‸ild.stdout", "`build`: run step on line 7. Makes the image."),
        ("${build.std‸out", "What a command printed"),
        ("json.ri‸sk", "number: From 0 to 10"),
        ("args.im‸age", 'argument (default: "web"). What to build'),
        ("| li‸nes", "not blank"),
        ("${ho‸st}", "loop step on line 16"),
        ("on‸Error", "Values: `fail`, `skip`, `continue`"),
        ("op‸us", "claude-opus"),
    ],
)
async def test_hover(editor, marked, said, tail):
    await editor.type(at(PIPELINE, marked) + tail)
    assert said in await editor.hover()


@pytest.mark.parametrize("tail", HALF_TYPED)
@pytest.mark.parametrize(
    ("marked", "name", "line", "covered"),
    [
        ("${bu‸ild.stdout", "main.yaml", 6, "build"),
        ("json.ri‸sk", "main.yaml", 9, "audit"),
        ("restart: bu‸ild", "main.yaml", 6, "build"),
        ("args.im‸age", "main.yaml", 2, "image"),
        ("${ho‸st}", "main.yaml", 19, "host"),
        ("${te‸rm}", "main.yaml", 4, "term"),
        ("chi‸ld.yaml", "child.yaml", 0, ""),
        ("as‸k.md", "ask.md", 0, ""),
    ],
)
async def test_definition(editor, marked, name, line, covered, tail):
    await editor.type(at(PIPELINE, marked) + tail)
    found = await editor.definition()
    assert (found.uri, found.range.start.line) == (editor.uri(name), line)
    assert editor.covered(found.range, name) == covered


async def test_plain_text_has_no_hover_or_definition(editor):
    await editor.type(at(PIPELINE, "ma‸ke $"))
    assert (await editor.hover(), await editor.definition()) == (None, None)


async def test_a_prompt_file_leads_to_its_pipeline(editor):
    editor.save("main.yaml", PIPELINE)
    await editor.type("See ${bu‸ild.stdout}", "ask.md")
    found = await editor.definition()
    assert (found.uri, editor.covered(found.range)) == (
        editor.uri("main.yaml"),
        "build",
    )
    changed = await editor.rename("make")
    assert changed["ask.md"] == "See ${make.stdout}"
    assert "- id: make\n" in changed["main.yaml"]


@pytest.mark.parametrize("marked", ["id: bu‸ild", "${bu‸ild.stdout", "restart: build‸"])
async def test_rename_reaches_prompt_files_and_not_sub_pipelines(editor, marked):
    await editor.type(at(PIPELINE, marked))
    asked = types.PrepareRenameParams(*editor.cursor)
    place = await editor.client.text_document_prepare_rename_async(asked)
    assert editor.covered(place) == "build"
    assert await editor.rename("make-it") == {
        "main.yaml": PIPELINE.replace("build", "make-it").replace(
            "What to make-it", "What to build"
        ),
        "ask.md": "Audit 🚀\r\n🚀 ${make-it.stdout}, after the build.\r\n",
    }


@pytest.mark.parametrize(
    "text",
    [
        """\
name: a
steps:
  - {id: "@‸", run: echo old, output: alias}
  - id: b
    when: $@.stdout == "old" && ${ @.json.old } || $state.@.json || $alias
    run: >
      echo old ${@} $${old} ${alias.stdout}
      ${@.stdout | lines
      | first}
    env: {A: "${@ | join(\\"old\\")}", B: &same "${@}", C: *same}
    restart: {step: '@', when: $@.skipped}
finally:
  - {id: c, transform: {old: $@.json}}
""",
        """\
name: a
steps:
  - {id: all, loop: {over: 2, steps: [{id: @‸, run: ls}]}}
  - {id: b, run: "echo ${@_0.stdout} ${@_1}"}
""",
        """\
steps:
  - review: {name: @‸, template: code}
  - gate: {review_from: @, judge_from: @}
  - dispatch: {prompt: "old ${@.summary}"}
""",
        """\
steps:
  - loop:
      max: 2
      until: $@.verdict == "PASS"
      steps: [{review: {name: @‸, template: code}}]
  - loop:
      max: 2
      until: $old.verdict == "PASS"
      steps: [{review: {name: old, template: code}}]
""",
        '{"name": "a", "steps": [{"id": "@‸", "run": "a"}, {"id": "b", "run": "${@}"}]}',
    ],
)
async def test_rename_changes_each_use_and_nothing_else(editor, text):
    await editor.type(text.replace("@", "old"))
    assert not [d for d in editor.diagnostics() if d.severity == 1]
    renamed = text.replace("@", "new").replace(CURSOR, "")
    assert await editor.rename("new") == {"main.yaml": renamed}


@pytest.mark.parametrize(
    ("marked", "new", "reason"),
    [
        ("id: bu‸ild", "audit", 'the name "audit" is already used on line 10'),
        ("id: bu‸ild", "two words", "cannot name a step"),
        ("id: bu‸ild", "", "cannot name a step"),
        ("id: bu‸ild", "args", "already has a meaning"),
        ("id: bu‸ild", "OUT", "shell variable in this file would mean something else"),
        ("args.im‸age", "other", "only a step can be renamed"),
    ],
)
async def test_a_bad_rename_is_refused(editor, marked, new, reason):
    await editor.type(at(PIPELINE, marked))
    with pytest.raises(JsonRpcException, match=reason):
        await editor.rename(new)


async def test_rename_waits_for_valid_yaml(editor):
    await editor.type(at(PIPELINE, "id: bu‸ild") + HALF_TYPED[1])
    with pytest.raises(JsonRpcException, match="cannot be read"):
        await editor.rename("make")


async def test_rename_spares_a_prompt_that_another_pipeline_reads(editor):
    editor.save("other.yaml", PIPELINE)
    await editor.type(at(PIPELINE, "id: bu‸ild"))
    with pytest.raises(JsonRpcException, match="other.yaml reads that file too"):
        await editor.rename("make")
