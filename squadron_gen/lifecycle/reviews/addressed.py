"""The `findings-addressed` gate: was each finding of the round before dealt with?"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from squadron_gen.common.errors import UserError
from squadron_gen.common.values import Json, JsonMap, as_text, maps_at
from squadron_gen.lifecycle.documents import front_matter, layout, slices
from squadron_gen.lifecycle.git.changes import CodeChange, work_between
from squadron_gen.lifecycle.markdown import (
    fenced,
    inline,
    one_line,
    own_lines,
    sections,
)
from squadron_gen.lifecycle.prompt_texts import prompt, quoted_material
from squadron_gen.lifecycle.records import Finding, JsonField, Review, numbered
from squadron_gen.lifecycle.reviews.basis import basis_after
from squadron_gen.lifecycle.reviews.reducers import VerdictGate
from squadron_gen.lifecycle.reviews.replies import (
    json_object,
    reply_text,
    strict_object,
)
from squadron_gen.lifecycle.reviews.review_files import has_documents, replace_archiving
from squadron_gen.lifecycle.reviews.verdicts import Verdict, most_severe
from squadron_gen.lifecycle.templates import ReviewTemplate, request_of
from squadron_gen.lifecycle.workspace import Workspace

TEMPLATE = "judge.findings-addressed"
_POLICY = "findings-addressed"
_STATUSES = ("addressed", "unaddressed", "moved", "disputed")
_ANSWER = re.compile(
    r"[-*\s]*(F\d+)\**\s*:[*\s]*(\w+)\**(?:\s+successor\s*=\s*(\w+))?[\s—–:,.-]*(.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FindingStatus:
    """What became of one finding, and which layer settled that."""

    id: str
    status: str
    screen: Literal["byte_identical", "exact_match", "judge"]
    successor: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class PreparedGate:
    """`prompt` is None where the screens settled everything: call no judge then."""

    step: str
    fresh: Review | None
    prior: Review | None
    index: int
    revision: int
    scope: tuple[Finding, ...] = ()
    settled: tuple[FindingStatus, ...] = ()
    touched: tuple[str, ...] = ()
    screen: str | None = None
    # Why the check cannot be made.
    obstacle: str | None = None
    prompt: str | None = None
    schema: JsonField = None
    default_model: str | None = None
    warnings: tuple[str, ...] = ()


def prepare_addressed(
    workspace: Workspace,
    *,
    step: str,
    fresh: Review | None,
    prior: Review | None,
    iteration: int,
    slice: str = "",
) -> PreparedGate:
    """Run the screens. `prior` is the `review` of this gate's result a round ago.

    `slice` names the evidence file while no review has been made.
    """
    known = fresh or prior
    gate = PreparedGate(
        step=step,
        fresh=fresh,
        prior=prior,
        index=known.index if known else _index_of(workspace, slice),
        revision=(fresh.revision if fresh else None) or iteration,
        scope=tuple(f for f in prior.findings if f.blocks) if prior else (),
    )
    if iteration <= 1 and not prior:
        return replace(gate, screen="no_prior_round")
    if not prior or (prior.verdict is Verdict.UNKNOWN and not gate.scope):
        return replace(
            gate, obstacle="the round before gave no verdict to compare with"
        )
    if not gate.scope:
        return gate
    if not fresh:
        return replace(gate, obstacle="this round has no review")
    try:
        if not (prior.tree and fresh.tree):
            raise UserError("the reviews were not made in a loop in a git repository")
        change = work_between(workspace, prior.tree, fresh.tree)
    except UserError as error:
        return replace(gate, obstacle=f"the round's changes are unknown: {error}")
    if not change.paths:
        same = tuple(
            FindingStatus(f.id, "unaddressed", "byte_identical") for f in gate.scope
        )
        return replace(gate, settled=same, screen="byte_identical")
    rest = [finding for finding in gate.scope if not _repeats(finding, fresh)]
    again = [finding for finding in gate.scope if finding not in rest]
    settled = tuple(FindingStatus(f.id, "unaddressed", "exact_match") for f in again)
    gate = replace(gate, settled=settled, touched=change.paths)
    if not rest:
        return replace(gate, screen="exact_match")
    template = basis_after(workspace, TEMPLATE, fresh).template
    return _with_question(workspace, template, gate, rest, fresh, change)


def finish_addressed(
    workspace: Workspace,
    prepared: PreparedGate,
    reply: str | None = None,
    model: str | None = None,
) -> VerdictGate:
    """Decide, and write the evidence. `reply` is None if no judge answered."""
    statuses, obstacle = list(prepared.settled), prepared.obstacle
    warnings = list(prepared.warnings)
    if prepared.prompt and not (answers := _answers(reply or "")):
        obstacle = f"the judge {'could not be read' if reply else 'did not answer'}"
    elif prepared.prompt:
        settled = {status.id for status in statuses}
        for finding in (f for f in prepared.scope if f.id not in settled):
            status, fault = _checked(prepared, finding, answers.get(finding.id, []))
            statuses.append(status)
            warnings += [f"{finding.id} is disputed: {fault}"] if fault else []
    statuses.sort(key=lambda status: status.id)
    said = {status.status for status in statuses}
    leg = Verdict.FAIL if "unaddressed" in said else Verdict.PASS
    leg = Verdict.UNKNOWN if obstacle or "disputed" in said else leg
    fresh = prepared.fresh
    verdict = most_severe([leg, fresh.verdict if fresh else None])
    warnings += [f"UNKNOWN: {obstacle}"] if obstacle else []
    warnings += [] if fresh else ["the review leg has no verdict, so it is UNKNOWN"]
    record = _record(prepared, statuses, verdict, leg, model)
    name = f"{layout.file_part(prepared.step)}-r{prepared.revision}"
    file = f"{layout.REVIEWS}/{prepared.index}-gate.{_POLICY}.{name}.md"
    gate = VerdictGate(
        verdict, _still_open(prepared, statuses), record, file, tuple(warnings)
    )
    if not has_documents(workspace):
        return replace(gate, evidence_file=None)
    try:
        replace_archiving(
            workspace, file, _evidence(prepared, record, statuses, obstacle)
        )
    except UserError as error:
        return replace(gate, evidence_file=None, warnings=(*warnings, str(error)))
    return gate


def _index_of(workspace: Workspace, slice: str) -> int:
    try:
        return slices.find_slice(workspace, slice).index if slice else 0
    except UserError:
        return int(slice) if slice.isdecimal() else 0


def _repeats(finding: Finding, fresh: Review) -> list[Finding]:
    key = (finding.location, finding.category)
    return [f for f in fresh.findings if f.path and (f.location, f.category) == key]


def _with_question(
    workspace: Workspace,
    template: ReviewTemplate,
    gate: PreparedGate,
    rest: list[Finding],
    fresh: Review,
    change: CodeChange,
) -> PreparedGate:
    def listing(findings: list[Finding]) -> str:
        entries = (f"{f.id} {f.headline}\n{f.description}".strip() for f in findings)
        return fenced(sections(*entries) or "(none)")

    diff, cuts = quoted_material(
        workspace, [("Changed files", "\n".join(change.paths)), ("Diff", change.patch)]
    )
    values = {
        **template.optional,
        "cwd": str(workspace.folder),
        "prior_findings": listing(rest),
        "fresh_findings": listing(list(fresh.findings)),
        "round_diff": diff,
    }
    text = {"type": "string"}
    answer = strict_object(
        id={**text, "enum": [finding.id for finding in rest]},
        note={**text, "description": "The evidence, in one sentence"},
        status={**text, "enum": list(_STATUSES)},
        successor={
            **text,
            "description": "For moved, a fresh finding's id; else empty",
        },
    )
    parts = (template.system_prompt, request_of(template, values), prompt("reply-gate"))
    return replace(
        gate,
        screen="judge",
        prompt=sections(*parts),
        schema=strict_object(statuses={"type": "array", "items": answer}),
        default_model=template.model,
        warnings=tuple(cuts),
    )


def _answers(reply: str) -> dict[str, list[FindingStatus]]:
    text = reply_text(reply)
    rows: list[list[str]]
    if (data := json_object(text)) is None:
        matches = map(_ANSWER.match, own_lines(text, indent_quotes=True))
        rows = [list(match.groups("")) for match in matches if match]
    else:
        keys = ("id", "status", "successor", "note")
        rows = [[as_text(i.get(k)) for k in keys] for i in maps_at(data, "statuses")]
    answers: dict[str, list[FindingStatus]] = {}
    for id, word, successor, note in rows:
        heir = successor.upper() if word.lower() == "moved" else ""
        status = FindingStatus(
            id.upper(), word.lower(), "judge", heir or None, one_line(note) or None
        )
        answers.setdefault(status.id, []).append(status)
    return answers


def _checked(
    gate: PreparedGate, finding: Finding, answers: list[FindingStatus]
) -> tuple[FindingStatus, str | None]:
    """The judge's answer, or `disputed` and the reason where it cannot be believed."""
    answer = answers[0] if answers else FindingStatus(finding.id, "", "judge")
    fresh = [each.id for each in gate.fresh.findings] if gate.fresh else []
    path = finding.path
    touched = path is None or any(
        f"/{path}".endswith(f"/{other}") or other.endswith(f"/{path}")
        for other in gate.touched
    )
    if answer.status not in _STATUSES or len({each.status for each in answers}) > 1:
        fault = "the judge did not give it one known status"
    elif answer.status == "moved" and answer.successor not in fresh:
        fault = "the judge says it moved, but names no finding of the fresh review"
    elif answer.status == "addressed" and not touched:
        fault = f"the judge says it is addressed, but the round did not touch {path}"
    else:
        return answer, None
    return replace(answer, status="disputed", note=fault), fault


def _still_open(gate: PreparedGate, statuses: list[FindingStatus]) -> Review | None:
    """The fresh review with the open findings that it forgot.

    Without them the next round would have nothing to account for, and would pass.
    """
    if not (fresh := gate.fresh):
        return gate.prior
    closed = {s.id for s in statuses if s.status in ("addressed", "moved")}
    forgotten = [
        finding
        for finding in gate.scope
        if finding.id not in closed
        and not any(f.blocks for f in _repeats(finding, fresh))
    ]
    verdict = most_severe([fresh.verdict, Verdict.FAIL if forgotten else Verdict.PASS])
    findings = numbered([*fresh.findings, *forgotten])
    return replace(fresh, verdict=verdict, findings=findings, warnings=())


def _record(
    gate: PreparedGate,
    statuses: list[FindingStatus],
    verdict: Verdict,
    leg: Verdict,
    model: str | None,
) -> dict[str, Json]:
    first, fresh = gate.screen == "no_prior_round", gate.fresh
    rows = [{k: v for k, v in vars(s).items() if v is not None} for s in statuses]
    return {
        "gateStep": gate.step,
        "policy": _POLICY,
        "verdict": verdict.value,
        "addressedVerdict": leg.value,
        "reviewVerdict": (fresh.verdict if fresh else Verdict.UNKNOWN).value,
        "decidingScreen": gate.screen,
        "noPriorRound": first,
        # The fresh review precedes its round's commit, so its HEAD is the prior round.
        "priorRoundSha": fresh.sha if fresh and not first else None,
        "revision_number": gate.revision,
        "judgeModel": model if gate.prompt else None,
        "judgeTemplate": TEMPLATE if gate.prompt else None,
        **({"findingStatuses": rows} if rows else {}),
    }


def _evidence(
    gate: PreparedGate,
    record: JsonMap,
    statuses: list[FindingStatus],
    obstacle: str | None,
) -> str:
    titles = {finding.id: finding.headline for finding in gate.scope}
    bullets = (
        inline(f"- {s.id} {titles[s.id]}: **{s.status}** ({s.screen}) {s.note or ''}")
        for s in statuses
    )
    body = sections(
        f"# Gate: {inline(gate.step)}, revision {gate.revision}",
        f"**Verdict:** {record['verdict']}\n"
        f"**Findings addressed:** {record['addressedVerdict']}\n"
        f"**Fresh review:** {record['reviewVerdict']}",
        obstacle and inline(f"The check could not be made: {obstacle}."),
        "\n".join(bullets),
    )
    header = {"docType": "gate-evidence", "layer": "project", **record}
    return front_matter.document(header, body)
