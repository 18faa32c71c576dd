"""Spell out the records that take part in a step's fingerprint.

Journals hold fingerprints, so every key here is stored data. A new option may add a key
only when it is set, or every paused run would look edited.
"""

from typing import TypeAlias

from squadron_gen.common.values import Json
from squadron_gen.lifecycle.git.worktrees import Worktree, WorktreeBase
from squadron_gen.lifecycle.records import Finding, History, HistoryEntry, Review

Option: TypeAlias = Json | Review | History | WorktreeBase | Worktree


def record_data(value: Option) -> Json:
    """A record as JSON. Any other value is returned as it is."""
    match value:
        case Review():
            return _review_data(value)
        case History():
            return {"actions": [_action_data(action) for action in value.actions]}
        case WorktreeBase():
            return {"root": value.root, "branch": value.branch, "commit": value.commit}
        case Worktree():
            base = record_data(value.base)
            start = {"start": value.start} if value.start else {}
            place = {"base": base, "folder": value.folder, "branch": value.branch}
            return place | start
    return value


def _action_data(action: HistoryEntry) -> Json:
    return {
        "step": action.step,
        "kind": action.kind,
        "succeeded": action.succeeded,
        "verdict": action.verdict,
        "text": action.text,
        "review": record_data(action.review),
    }


def _review_data(review: Review) -> Json:
    floors = review.thresholds
    return {
        "template": review.template,
        "verdict": review.verdict,
        "findings": [_finding_data(finding) for finding in review.findings],
        "summary": review.summary,
        "score": review.score,
        "criteria": review.criteria,
        "thresholds": (
            {"pass_floor": floors.pass_floor, "concerns_floor": floors.concerns_floor}
            if floors
            else None
        ),
        "model": review.model,
        "documents": review.documents,
        "against": review.against,
        "file": review.file,
        "index": review.index,
        "revision": review.revision,
        "sha": review.sha,
        "tree": review.tree,
        "warnings": review.warnings,
    }


def _finding_data(finding: Finding) -> Json:
    return {
        "id": finding.id,
        "severity": finding.severity,
        "summary": finding.summary,
        "category": finding.category,
        "location": finding.location,
        "description": finding.description,
    }
