"""Lay out runs for people."""

from collections.abc import Iterable, Sequence

import click

from squadron_gen.cli.output.results import describe_usage
from squadron_gen.cli.output.tables import print_table
from squadron_gen.cli.output.terminal import mark_of, printable, seconds
from squadron_gen.common.values import Json, as_text
from squadron_gen.runtime.outcome import rejection_note

_VALUE_WIDTH = 100


def print_runs(rows: Sequence[Json]) -> None:
    if rows:
        print_table(
            ["Run", "Pipeline", "Status", "Started"],
            [
                [
                    row["runId"],
                    printable(row["pipeline"]),
                    _status(row),
                    row["startedAt"],
                ]
                for row in rows
            ],
        )
    else:
        click.echo("No runs.")


def _status(run: Json) -> str:
    return f"{run['status']} (rejected)" if run["rejected"] else str(run["status"])


def print_run(run: Json) -> None:
    lines = [
        f"{run['pipeline']}: {_status(run)}",
        f"Run {run['runId']}, started {run['startedAt']}",
    ]
    for label, key in (
        ("By", "initiator"),
        ("Commit", "commit"),
        ("Forked from", "forkedFrom"),
        ("Arguments", "args"),
        ("Error", "error"),
    ):
        if run.get(key):
            lines.append(f"{label}: {_brief(run[key])}")
    if run["rejected"]:
        lines.append(rejection_note(run["rejected"], run.get("savedWork")))
    if run["usage"]["inputTokens"]:
        lines.append(f"Spent: {describe_usage(run['usage'])}")
    lines += ["", *_tree(run["tree"])]
    if run["decisions"]:
        lines += ["", "Decisions:", *map(_decision, run["decisions"])]
    if run["waiting"]:
        lines += ["", "Waiting:"]
    for gate in run["waiting"]:
        lines.append(f"  {gate['resumeAtStep']}: {_brief(gate['prompt'])}")
        name = " --as NAME" if gate["shortId"] in run["needsName"] else ""
        lines.append(
            f"    squadron resume --token {gate['shortId']} --approve yes|no{name}"
        )
    click.echo(printable("\n".join(lines)))


def _brief(value: Json) -> str:
    text = " ".join(as_text(value)[: _VALUE_WIDTH * 2].split())
    return text if len(text) <= _VALUE_WIDTH else f"{text[:_VALUE_WIDTH]}..."


def _tree(rows: Sequence[Json]) -> Iterable[str]:
    shown: set[tuple[str, ...]] = set()
    for row in rows:
        *around, name = row["address"].split("/")
        # Branches, turns and containers that are still running have no row of their own.
        for depth in range(len(around)):
            if (path := tuple(around[: depth + 1])) not in shown:
                shown.add(path)
                yield f"{'  ' * depth}{path[-1]}:"
        shown.add((*around, name))
        mark, _, word = mark_of(row["status"], row.get("verdict"))
        notes = [
            word + (f" in {seconds(row['duration'])}" if row.get("duration") else ""),
            describe_usage(row["usage"]) if "usage" in row else "",
            _brief(row.get("error", row.get("output"))),
        ]
        yield f"{'  ' * len(around)}{mark} {name}  {'  '.join(filter(None, notes))}"


def _decision(decision: Json) -> str:
    how = "approved" if decision["approved"] else "rejected"
    proof = "signed" if decision["verified"] else "name not verified"
    by = f" by {decision['by']} ({proof})" if decision["by"] else ""
    given = f" with {_brief(decision['input'])}" if decision.get("input") else ""
    return f"  {decision['address']}: {how}{by} at {decision['at']}, via {decision['via']}{given}"
