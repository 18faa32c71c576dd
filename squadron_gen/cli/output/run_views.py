"""Lay out runs for people."""

import textwrap
from collections.abc import Iterable, Sequence

import click

from squadron_gen.cli.output.results import describe_usage, marked_status
from squadron_gen.cli.output.tables import print_table
from squadron_gen.cli.output.terminal import mark_of, printable, seconds
from squadron_gen.common.values import (
    Json,
    JsonMap,
    as_text,
    dig,
    list_at,
    maps_at,
    number_at,
    text_at,
)
from squadron_gen.runtime.session.outcome import (
    LOGS_HINT,
    closing_note,
    pause_note,
    stop_note,
)

_VALUE_WIDTH = 100


def print_runs(rows: Sequence[JsonMap]) -> None:
    cells = [
        [
            str(r["runId"]),
            printable(str(r["pipeline"])),
            _status(r),
            as_text(r["startedAt"]),
            _cost(r["usage"]),
        ]
        for r in rows
    ]
    if rows:
        print_table(["Run", "Pipeline", "Status", "Started", "Cost"], cells)
    else:
        click.echo("No runs.")


def print_costs(costs: JsonMap) -> None:
    names = ["pipeline", "step"] if costs["by"] == "step" else [str(costs["by"])]
    counts = {"Runs": "runs", "Tokens in": "inputTokens", "Tokens out": "outputTokens"}
    cells = [
        [
            *(printable(text_at(row, name)) for name in names),
            *(f"{row[key]:,}" for key in counts.values()),
            _cost(row),
        ]
        for row in maps_at(costs, "rows")
    ]
    if cells:
        print_table([*map(str.title, names), *counts, "Cost"], cells)
    _print_total(costs)


def print_outcomes(costs: JsonMap) -> None:
    cells = [
        [text_at(r, "outcome"), f"{r['pullRequests']:,}", f"{r['runs']:,}", _cost(r)]
        for r in maps_at(costs, "rows")
    ]
    print_table(["Outcome", "Pull requests", "Runs", "Cost"], cells)
    merged = [
        [printable(text_at(pull, "url")), f"{pull['runs']:,}", _cost(pull)]
        for pull in maps_at(costs, "pullRequests")
        if pull["outcome"] == "merged"
    ]
    if merged:
        click.echo()
        print_table(["Merged", "Runs", "Cost"], merged)
    _print_total(costs)


def _print_total(costs: JsonMap) -> None:
    runs = f"{costs['runs']:,} run{'s' * (costs['runs'] != 1)}"
    since = f" since {costs['since']}" if costs["since"] else ""
    click.echo(printable(f"{runs}{since}: {describe_usage(costs)}"))


def _cost(usage: Json) -> str:
    more = " + unpriced" if list_at(usage, "unpriced") else ""
    return f"${dig(usage, 'costUsd'):.4f}{more}"


def _status(run: JsonMap) -> str:
    if run["status"] == "running" and (count := len(list_at(run, "waiting"))):
        return f"running ({count} {'gates wait' if count > 1 else 'gate waits'})"
    problems, rejected = maps_at(run, "problems"), maps_at(run, "rejected")
    return marked_status(str(run["status"]), problems, rejected)


def print_run(run: JsonMap) -> None:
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
    problems, rejected = maps_at(run, "problems"), maps_at(run, "rejected")
    if note := closing_note(problems, rejected, text_at(run, "savedWork")):
        lines.append(note)
    is_deployed = bool(run.get("isDeployed"))
    if note := pause_note(run, is_deployed=is_deployed) or stop_note(run):
        lines.append(note)
    if dig(run, "usage.inputTokens"):
        lines.append(f"Spent: {describe_usage(run['usage'])}")
    lines += ["", *_tree(maps_at(run, "tree"))]
    if run["decisions"]:
        lines += ["", "Decisions:", *map(_decision, maps_at(run, "decisions"))]
    if run["waiting"]:
        lines += ["", "Waiting:"]
    for gate in maps_at(run, "waiting"):
        lines.append(f"  {gate['resumeAtStep']}: {_brief(gate['prompt'])}")
        if url := text_at(gate, "pullRequest.url"):
            lines.append(f"    Answer the question {gate['shortId']} at {url}")
            continue
        name = " --as NAME" if gate["shortId"] in list_at(run, "needsName") else ""
        lines.append(
            f"    squadron resume --token {gate['shortId']} --approve yes|no{name}"
        )
    if "logs" in run:
        lines += ["", f"{LOGS_HINT}{run['logs']}"]
    click.echo(printable("\n".join(lines)))


def _brief(value: Json) -> str:
    text = " ".join(as_text(value)[: _VALUE_WIDTH * 2].split())
    return text if len(text) <= _VALUE_WIDTH else f"{text[:_VALUE_WIDTH]}..."


def _tree(rows: Sequence[JsonMap]) -> Iterable[str]:
    shown: set[tuple[str, ...]] = set()
    for row in rows:
        *around, name = str(row["address"]).split("/")
        # Branches, turns and containers that are still running have no row of their own.
        for depth in range(len(around)):
            if (path := tuple(around[: depth + 1])) not in shown:
                shown.add(path)
                yield f"{'  ' * depth}{path[-1]}:"
        shown.add((*around, name))
        mark, _, word = mark_of(str(row["status"]), text_at(row, "verdict"))
        duration = number_at(row, "duration")
        notes = [
            f"{word} in {seconds(duration)}" if duration else word,
            describe_usage(row["usage"]) if "usage" in row else "",
            _brief(row.get("error", row.get("output"))),
        ]
        yield f"{'  ' * len(around)}{mark} {name}  {'  '.join(filter(None, notes))}"


def _decision(decision: JsonMap) -> str:
    how = "approved" if decision["approved"] else "rejected"
    proof = "verified" if decision["via"] == "forge" else "signed"
    proof = proof if decision["verified"] else "name not verified"
    by = f" by {decision['by']} ({proof})" if decision["by"] else ""
    given = f" with {_brief(decision['input'])}" if decision.get("input") else ""
    said = textwrap.indent(f"\n{text_at(decision, 'comment')}".rstrip(), "    > ")
    return f"  {decision['address']}: {how}{by} at {decision['at']}, via {decision['via']}{given}{said}"
