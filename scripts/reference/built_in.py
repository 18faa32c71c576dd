"""The page of built-in pipelines, phases and templates, read from their own files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reference_docstrings import described
from reference_markdown import prose, table

import squadron_gen
from squadron_gen.lifecycle.documents import layout
from squadron_gen.lifecycle.phases import PHASES
from squadron_gen.lifecycle.templates import ReviewTemplate
from squadron_gen.syntax import yaml12

PACKAGE = Path(squadron_gen.__file__).parent
Data = dict[str, Any]
# A project has one document of each of these, numbered as the phase is.
PROJECT_PHASES = (0, 1)
CHECKPOINTS = {
    "always": "always",
    "on-concerns": "on concerns",
    "on-fail": "on a failure",
}


def files_in(folder: str) -> list[Any]:
    paths = sorted((PACKAGE / folder).glob("*.yaml"), key=lambda path: path.stem)
    return [yaml12.load(path.read_text("utf-8")) for path in paths]


def pauses(steps: list[Data]) -> Iterator[str]:
    for step in steps:
        for kind, fields in step.items():
            if not isinstance(fields, dict):
                continue
            yield from pauses(fields.get("steps", []))
            name = fields.get("name", kind)
            if when := CHECKPOINTS.get(fields.get("checkpoint", "")):
                yield f"After `{name}`, {when}"
            if fields.get("on_exhaust") == "checkpoint":
                limit = fields["max"]
                rounds = limit if isinstance(limit, int) else f"`{limit.strip('{}')}`"
                loop = f"`{name}`" if "name" in fields else "the loop"
                yield f"If {loop} has not passed in {rounds} rounds"
            if fields.get("op") == "merge":
                yield "Before the merge, if a task is unticked"


def pipeline_blocks(pipeline: Data) -> list[str]:
    places = [f"- {place}." for place in pauses(pipeline["steps"])]
    waiting = "\n".join(["It waits for a person:", "", *places])
    rows = [
        [
            f"`{name}`",
            f"`{param['default']}`" if "default" in param else "(required)",
            prose(param["description"]),
        ]
        for name, param in pipeline["params"].items()
    ]
    return [
        f"### {pipeline['name']}",
        f"{prose(pipeline['description'])}.",
        waiting if places else "It has no checkpoint.",
        table(["Param", "Default", "Meaning"], rows),
    ]


def phase_table() -> str:
    rows = []
    for number, phase in PHASES.items():
        document = ""
        if phase.writes and number in PROJECT_PHASES:
            document = layout.document_path(phase.writes, number, "<project>")
        elif phase.writes:
            path = layout.document_path(phase.writes, 0, "<name>")
            document = path.replace("000", "<index>")
        shown = document and f"`{document.removeprefix(layout.USER + '/')}`"
        rows.append([str(number), phase.title.capitalize(), shown or "None"])
    return table(["Phase", "Work", "Document"], rows)


def review_template_row(template: Data) -> list[str]:
    inputs = [
        f"`{each['name']}` ({kind}): {prose(each['description'])}."
        for kind, listed in template["inputs"].items()
        for each in listed
    ]
    floors = template.get("judge")
    return [
        f"`{template['name']}`",
        prose(template["description"]),
        " ".join(inputs),
        f"`{template['model']}`",
        "{pass_floor} / {concerns_floor}".format_map(floors) if floors else "",
    ]


def pages() -> dict[str, list[str]]:
    reviews = files_in("lifecycle/review_templates")
    summaries = files_in("lifecycle/compaction")
    blocks = [
        "# Built-in pipelines and templates",
        "[The guide](../squadron/lifecycle.md) tries these on a small project.",
        "## Pipelines",
        (
            "Run one by [its name](commands.md#squadron-pipelines), as in"
            " `squadron run slice 102`. Each model is a param, and by default the model that"
            " reviews is not the one that did the work. `--param review-model=ALIAS` chooses"
            " another."
        ),
        *(block for each in files_in("pipelines") for block in pipeline_blocks(each)),
        "## Phases",
        f"The [documents](lifecycle.md#project-documents) are under `{layout.USER}/`.",
        phase_table(),
        "## Review templates",
        table(
            ["Template", "What it does", "Inputs", "Model", "Pass / concerns floor"],
            [review_template_row(template) for template in reviews],
        ),
        "### Your own templates",
        *described(ReviewTemplate),
        "## Summary templates",
        (
            "A summary's [`template`](pipeline-squadron.md#summary-template) is one of these,"
            " or one of your own."
        ),
        table(
            ["Template", "What it keeps"],
            [[f"`{each['name']}`", prose(each["description"])] for each in summaries],
        ),
    ]
    return {"built-in": blocks}
