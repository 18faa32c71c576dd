"""Keep what `squadron audit` tells of a run, so that it outlasts transcripts and outputs.

Each pass adds one `evidence` record. It has hashes in place of prompts and commands.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.common.errors import UserError
from squadron_gen.common.files import plain_text, read_file
from squadron_gen.common.folders import root_of
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.git.made_commits import commits_naming
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import (
    Kind,
    Numbered,
    Records,
    StepRecord,
    result_from_json,
)
from squadron_gen.runtime.journal.transcripts import TranscriptStore, in_order
from squadron_gen.runtime.session.executions import RUNNING, ExecutionLog, executions
from squadron_gen.runtime.session.session import Session

_MODEL_KINDS = {kind.value for kind in ActionKind if kind.has(Trait.CALLS_MODEL)}
# The entries of a transcript that an auditor asks about.
TEXT_KINDS = ("system", "prompt", "command")


class ReviewFact(TypedDict):
    template: str
    verdict: str
    score: float | None
    files: list[str]
    left_out: dict[str, str]


class Fact(TypedDict):
    """One execution of an agent, a check or a review."""

    step: str
    status: str
    began: float
    models: list[str]
    # The kind and the SHA-256 of each prompt, or of the command.
    texts: list[tuple[str, str]]
    # The tree that a check left, or that a reviewer read.
    tree: str | None
    is_check: bool
    review: ReviewFact | None
    # A person did it, in place of its agent. It has their name under "by".
    by_hand: NotRequired[dict[str, str | None]]


class PipelineFact(TypedDict):
    file: str
    sha256: str
    # One that holds the very text which ran. None if it was not committed.
    commit: str | None
    # The signers file, from the top of its repository.
    signers: str | None


class EvidenceRecord(Numbered):
    pipeline: PipelineFact
    # By execution, those that no earlier record has.
    facts: dict[str, Fact]
    # By commit, the tree of each with the run's trailer that this pass made.
    commits: dict[str, str]


# What `squadron audit` needs of one pass, with hashes in place of texts.
# `runtime/hosting/audit_index.py` lists the run under its trees.
EVIDENCE = Kind[EvidenceRecord]("evidence")


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def read_logs(journal: Journal) -> list[ExecutionLog]:
    batches = TranscriptStore(journal.store).batches()
    batches.lenient = journal.lenient
    return executions(journal, in_order(batches.refresh()))


def kept_facts(journal: Journal) -> dict[str, Fact]:
    records = journal.every(EVIDENCE)
    return {key: fact for each in records for key, fact in each["facts"].items()}


def facts_from(journal: Journal, logs: list[ExecutionLog]) -> dict[str, Fact]:
    """By execution. One that was voided or cut off counts too, since its edits may stand."""
    steps = {_key(step): step for step in journal.every(Records.STEP)}
    found = {}
    for log in logs:
        step = steps.get(log.key)
        asked = [entry for entry in log.entries if entry["kind"] == "agent"]
        if not (asked or (step and _is_told_of(step))):
            continue
        result = result_from_json(step["result"] if step else {})
        review = result.review if log.kind == ActionKind.REVIEW else None
        models = [*(entry.get("model") for entry in asked), result.model or None]
        texts = ((e["kind"], e.get("text", "")) for e in log.entries)
        is_check = bool(step and "check" in step)
        found[log.key] = fact = Fact(
            step=log.address,
            status=log.status,
            began=log.began,
            models=list(dict.fromkeys(filter(None, models))),
            texts=[(kind, sha256(text)) for kind, text in texts if kind in TEXT_KINDS],
            tree=step.get("tree") if step and is_check else None,
            is_check=is_check,
            review=None,
        )
        if step and "by_hand" in step:
            fact["by_hand"] = step["by_hand"]
        if review:
            fact["tree"] = review.seen
            fact["review"] = ReviewFact(
                template=review.template,
                verdict=review.verdict.value,
                score=review.score,
                files=list(review.documents),
                left_out=review.left_out,
            )
    return found


def _key(step: StepRecord) -> str:
    return step.get("execution") or step["nonce"]


def _is_told_of(step: StepRecord) -> bool:
    return "check" in step or step["type"] in _MODEL_KINDS


def made_commits(journal: Journal) -> dict[str, tuple[str, str | None]]:
    """By commit, its tree, and the step during which it was made if that is known."""
    found: dict[str, tuple[str, str | None]] = {}
    for record in journal.every(EVIDENCE):
        found |= {commit: (tree, None) for commit, tree in record["commits"].items()}
    launch = journal.get(Records.RUN, 1)
    for step in journal.every(Records.STEP):
        # What a fork has inherited was made by another run.
        if launch and step["at"] >= launch["at"]:
            made = step.get("commits", {}).items()
            found |= {commit: (tree, step["address"]) for commit, tree in made}
    return found


def seen_trees(journal: Journal) -> set[str]:
    """Those that were checked, reviewed or shown at a gate, or that the run left."""
    trees = {fact["tree"] for fact in kept_facts(journal).values()}
    trees |= {gate.get("tree") for gate in journal.every(Records.GATE)}
    trees |= {s["tree"] for s in journal.every(Records.SNAPSHOT) if s.get("patch")}
    return {tree for tree in trees if tree}


def keep_evidence(session: Session) -> bool:
    """At the end of a pass. False for a run that has nothing to tell of any commit."""
    journal = session.journal
    starts = [s for s in journal.every(Records.SNAPSHOT) if s["moment"] == "start"]
    if not starts:
        return False
    facts, kept = {}, kept_facts(journal)
    if any(_is_told_of(s) and _key(s) not in kept for s in journal.every(Records.STEP)):
        every = facts_from(journal, read_logs(journal)).items()
        facts = {k: f for k, f in every if k not in kept and f["status"] != RUNNING}
    commits: dict[str, str] = {}
    for name in {start["root"] for start in starts}:
        # A worktree's name is no folder, and its branch is in the checkout around it.
        if (folder := Path(session.launch.cwd, name)).is_dir():
            workspace = Workspace(folder, os.environ)
            commits |= commits_naming(workspace, session.run_id, starts[0]["at"])
    # A commit that a person has amended between two passes has the trailer too.
    earlier = session.changes.earlier_commits
    commits = {name: tree for name, tree in commits.items() if name not in earlier}
    if not (facts or commits or made_commits(journal) or seen_trees(journal)):
        return False
    pipeline = _pipeline(session, starts[0].get("commit"))
    journal.append(EVIDENCE, pipeline=pipeline, facts=facts, commits=commits)
    return True


def _pipeline(session: Session, start: str | None) -> PipelineFact:
    launch, version = session.launch, session.version
    assert version
    if version.sources:
        texts = {Path(launch.folder, n): text for n, text in version.sources.items()}
    else:
        texts = {Path(launch.module or ""): version.module}
    file, text = next(iter(texts.items()))
    if pins := session.journal.every(Records.COMMIT):
        commit: str | None = pins[-1]["commit"]
    else:
        # The text that is kept of a signers file lacks its comments.
        signers = Trust.read(session.journal).signers
        whole = {path: each for path, each in texts.items() if each != signers}
        commit = next(_commits_holding(whole, start), None)
    return PipelineFact(
        file=file.name, sha256=sha256(text), commit=commit, signers=_signers(session)
    )


def _commits_holding(texts: dict[Path, str], start: str | None) -> Iterator[str]:
    """The commit at which the run began, or else HEAD, if these are its files."""
    if not (root := root_of(next(iter(texts)).parent)):
        return
    workspace = Workspace(root, os.environ)
    own = {
        path.resolve().relative_to(root).as_posix(): plain_text(text).strip()
        for path, text in texts.items()
        # A built-in pipeline that it calls is none of the project's.
        if path.resolve().is_relative_to(root)
    }
    for commit in filter(None, dict.fromkeys([start, git.head(workspace)])):
        if own and all(git.text_in(workspace, commit, n) == own[n] for n in own):
            yield commit


def _signers(session: Session) -> str | None:
    """The module has the file's text, but not which of the run's files that is."""
    if not (signers := Trust.read(session.journal).signers):
        return None
    for path in (each.path.resolve() for each in session.run_files.protected()):
        with suppress(UserError):
            root = root_of(path.parent)
            lines = map(str.strip, read_file(path).splitlines())
            if root and set(signers.splitlines()).issubset(lines):
                return path.relative_to(root).as_posix()
    return None
