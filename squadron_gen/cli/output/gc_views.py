"""Lay out what `squadron gc` removes and keeps."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import click

from squadron_gen.cli.output.terminal import printable
from squadron_gen.common.values import JsonMap
from squadron_gen.runs.gc.plan import Kept, Plan, Scope

# An open server's default.
_EVENT_DAYS = 7
_EVENTS = (
    "Prefect cannot delete events, which hold gates' questions and steps' errors. It"
    f" drops them by itself: an open server after {_EVENT_DAYS} days."
)


def print_plan(plan: Plan, scope: Scope) -> None:
    by_flow = Counter(each.flow for each in plan.runs)
    going = [f"{_counted(n, 'run')} of {flow}" for flow, n in sorted(by_flow.items())]
    going += [f"{each.kind} {each.name}" for each in plan.leftovers]
    if plan.summaries:
        going.append(
            f"what `audit` and `costs` know of {_counted(plan.summaries, 'run')}"
        )
    when = f"that ended before {scope.before:%Y-%m-%d %H:%M} UTC"
    lines = [
        (
            f"To remove, for runs {when}:"
            if going
            else f"Nothing to remove for runs {when}."
        )
    ]
    lines += [f"  {line}" for line in going]
    kept = list(map(_reason, plan.kept))
    if plan.runs and not scope.with_summaries:
        kept.insert(0, "a summary of each run, for `audit` and `costs`")
    if plan.other_projects:
        others = _counted(plan.other_projects, "run")
        kept.append(f"{others} of other projects; --all-projects removes them too")
    lines += ["To keep:", *(f"  {line}" for line in kept)] if kept else []
    click.echo("\n".join(map(printable, lines)))


def print_end(plan: Plan, *, is_done: bool) -> None:
    if not is_done:
        click.echo("Nothing was removed. To remove these, add --yes.")
        return
    kinds = Counter(each.kind for each in plan.leftovers)
    more = [_counted(n, kind) for kind, n in kinds.items()]
    click.echo(f"Removed {', '.join([_counted(len(plan.runs), 'run'), *more])}.")
    if note := _note(plan):
        click.echo(note)
    for each in plan.failed:
        click.echo(printable(f"error: could not remove {_reason(each)}"), err=True)


def plan_to_json(plan: Plan, scope: Scope, *, is_done: bool) -> JsonMap:
    return {
        "before": scope.before.isoformat(timespec="seconds"),
        "isRemoved": is_done,
        "runs": [{"runId": str(e.run.id), "pipeline": e.flow} for e in plan.runs],
        "leftovers": [{"kind": e.kind, "name": e.name} for e in plan.leftovers],
        "summaries": plan.summaries,
        "kept": [each._asdict() for each in plan.kept],
        "failed": [each._asdict() for each in plan.failed],
        "otherProjects": plan.other_projects,
        "note": _note(plan),
    }


def _note(plan: Plan) -> str | None:
    recently = datetime.now(UTC) - timedelta(days=_EVENT_DAYS)
    return _EVENTS if any(each.ended > recently for each in plan.runs) else None


def _reason(kept: Kept) -> str:
    return f"{kept.kind} {kept.name}: {' '.join(kept.reason.split())}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
