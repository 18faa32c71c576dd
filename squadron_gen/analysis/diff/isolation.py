"""The risks in a change to where the work of a container's items goes."""

from collections.abc import Iterator

from squadron_gen.analysis.diff.changes import Risk, edits_between
from squadron_gen.analysis.diff.facts import StepFacts
from squadron_gen.analysis.markup import brief, now_has

_PLACES = ("isolate.branch", "isolate.from", "isolate.ifExists")


def isolation_risks(name: str, was: StepFacts | None, now: StepFacts) -> Iterator[Risk]:
    for field, old, new in edits_between(was.fields if was else {}, now.fields):
        if field == "isolate.setup" and new is not None:
            text = f"{name} runs {brief(new)} in each worktree"
            yield Risk("New command" if old is None else "Command changed", text)
        elif field == "isolate.merge" and new is None:
            text = f"the work of {name} now goes into the current branch"
            yield Risk("Branches changed", text)
        elif field == "isolate.merge":
            text = f"{name} keeps a branch for each item, which a deployed run pushes"
            yield Risk("Branches changed", text)
        elif was and field == "best" and new is None:
            text = f"{name} now keeps the work of every attempt"
            yield Risk("Branches changed", text)
        elif was and field == "best":
            yield Risk("Guard changed", f"{name} {now_has(field, new)}")
        elif was and field in _PLACES:
            yield Risk("Branches changed", f"{name} {now_has(field, new)}")
