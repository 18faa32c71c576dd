"""Put a run's summary, reviews, patches and transcripts on its page. All text stays text."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urljoin
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate
from prefect.utilities.urls import url_for

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.invisible import visible
from squadron_gen.lifecycle.records import Review
from squadron_gen.runtime.approvals import change_text
from squadron_gen.runtime.approvals.forms import fenced
from squadron_gen.runtime.session.executions import KILLED, ExecutionLog
from squadron_gen.runtime.session.outcome import (
    Outcome,
    PipelineFailed,
    Row,
    logs_command,
)
from squadron_gen.runtime.session.transcript_text import blocks, indented
from squadron_gen.runtime.task.output import log, storable
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import Result

_MOST_ROWS = 500
_CELL_CHARACTERS = 200
# A browser is slow to lay out more.
_PATCH_LINES, _PATCH_CHARACTERS = 5000, 200_000


def publish(client: SyncPrefectClient, run: UUID, key: str, markdown: str) -> str:
    """Returns the URL of its page, or nothing if it has none."""
    artifact = ArtifactCreate(
        key=re.sub(r"[^a-z0-9]+", "-", key.lower()).strip("-")[:200],
        type="markdown",
        data=storable(markdown),
        flow_run_id=run,
    )
    try:
        stored = client.create_artifact(artifact)
    except httpx.HTTPError as error:
        log(logging.WARNING, f"The artifact {artifact.key} was not stored: {error}")
        return ""
    # Prefect knows the address of a run's page, but not that of an artifact's.
    page = url_for("flow-run", run)
    return urljoin(page, f"../../artifacts/artifact/{stored.id}") if page else ""


def change(gate: Gate, patch: str) -> str:
    """`patch` is empty where outputs are kept out of Prefect."""
    shown = gate.changes
    assert shown
    patch = visible(patch)
    kept = change_text.first_lines(patch, _PATCH_LINES, _PATCH_CHARACTERS)
    parts = [f"## {inline(gate.address)}: {change_text.headline(shown)}"]
    if not patch or kept != patch:
        why = "This patch is cut" if patch else "The patch is in the result storage"
        parts += [
            f"**{why}.** To see all of it:",
            fenced(change_text.diff_command(gate)),
        ]
    if gate.differs:
        parts += ["### Why it asks again", fenced(gate.differs)]
    parts.append(fenced("\n".join(change_text.file_lines(shown, _MOST_ROWS))))
    if checks := change_text.check_lines(gate):
        parts += ["### Checks and reviews", fenced("\n".join(checks))]
    if kept:
        parts += ["### Patch", fenced(kept.removesuffix("\n"), "diff", len(kept))]
    return "\n\n".join(parts)


def summary(outcome: Outcome, rows: Mapping[str, Row]) -> str:
    steps = [
        [address, _status(row.result), *_spend(row.result.usage)]
        for address, row in rows.items()
        if row.result.status
    ]
    # Of very many steps, those that cost something matter most.
    shown = steps if len(steps) <= _MOST_ROWS else [s for s in steps if s[2]]
    shown = shown[:_MOST_ROWS]
    total = ["Total", outcome.status, *_spend(outcome.usage, always=True)]
    parts = [
        f"## {inline(outcome.pipeline)}: {outcome.status}",
        _table(["Step", "Status", "Tokens in", "Tokens out", "Cost"], [*shown, total]),
    ]
    if len(shown) < len(steps):
        parts.append(f"{len(steps) - len(shown):,} more steps are not listed.")
    if outcome.note:
        parts.append(fenced(outcome.note))
    if outcome.error:
        parts.append(fenced(str(PipelineFailed(outcome))))
    return "\n\n".join(parts)


def review(address: str, found: Review, *, in_full: bool) -> str:
    about = [f"template {found.template}", found.model and f"model {found.model}"]
    about.append(None if found.score is None else f"score {found.score:g}")
    parts = [
        f"## {inline(address)}: {found.verdict.value}",
        inline(", ".join(filter(None, about))),
    ]
    if in_full:
        findings = (f"{each.headline}\n\n{each.description}" for each in found.findings)
        # One block, which is cut to size as a whole and so is always closed.
        parts.append(fenced("\n\n".join([found.summary, *findings]).strip()))
    return "\n\n".join(parts)


def transcript(run_id: str, address: str, found: Sequence[ExecutionLog] | None) -> str:
    """`found` is None where outputs are kept out of Prefect."""
    lines = []
    for execution in found or ():
        for block in blocks(execution, full=False):
            lines.append(" ".join(block.title.split()))
            lines += [indented(block.body)] if block.body else []
        lines += [""] if execution.entries[-1]["kind"] == "end" else [KILLED, ""]
    shown = "It is in the pipeline's result storage." if found is None else ""
    return "\n\n".join(
        [
            f"## {inline(address)}: transcript",
            shown or fenced("\n".join(lines).strip() or "No agent was asked."),
            "To see all of it:",
            fenced(f"{logs_command(run_id, address)} --full"),
        ]
    )


def _status(result: Result) -> str:
    return (
        f"{result.status}: {result.verdict}" if result.verdict else str(result.status)
    )


def _spend(usage: Usage, *, always: bool = False) -> list[str]:
    if usage == Usage() and not always:
        return ["", "", ""]
    unpriced = f" plus unpriced {', '.join(usage.unpriced)}" if usage.unpriced else ""
    tokens = usage.input_tokens, usage.output_tokens
    return [*(f"{count:,}" for count in tokens), f"${usage.cost_usd:.4f}{unpriced}"]


def inline(text: str) -> str:
    """Text on one line, in which nothing is markup."""
    line = visible(" ".join(text[:_CELL_CHARACTERS].split()))
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", line)


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *(map(inline, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
