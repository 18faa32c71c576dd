"""The names that generated code uses, from their docstrings."""

from collections.abc import Iterator

from reference_comments import comments
from reference_docstrings import described, docstring
from reference_markdown import anchor, prose, table

from squadron_gen import runtime
from squadron_gen.runtime.run import CoreRun
from squadron_gen.runtime.task.step import CoreStep
from squadron_gen.runtime.values import result

CLASSES = [CoreStep, runtime.Step, CoreRun, runtime.Run, runtime.Round]
OPENING = (
    "[Reading generated code](generated-code.md) shows these at work. A task's"
    " `step` has the members of `CoreStep` and `Step`. The flow's `run` has those"
    " of `CoreRun` and `Run`."
)


def class_blocks(owner: type) -> Iterator[str]:
    yield f"## {owner.__name__}"
    yield from described(owner)
    commented = comments(owner)
    rows = [
        [f"`{name}`", prose(commented.get(name) or docstring(member))]
        for name, member in sorted(vars(owner).items())
        if not name.startswith("_")
    ]
    yield table(["Member", "Meaning"], rows)


def other_names() -> Iterator[list[str]]:
    commented = comments(runtime) | comments(result)
    for name in runtime.__all__:
        value = getattr(runtime, name)
        if value in CLASSES:
            meaning = f"See [its members](#{anchor(name)})."
        else:
            meaning = prose(commented.get(name) or docstring(value))
        yield [f"`{name}`", meaning]


def pages() -> dict[str, list[str]]:
    return {
        "runtime": [
            "# Generated code: every name",
            OPENING,
            *(block for owner in CLASSES for block in class_blocks(owner)),
            "## Imported names",
            table(["Name", "Meaning"], list(other_names())),
        ]
    }
