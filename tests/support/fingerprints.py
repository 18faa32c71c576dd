"""Play a flow with fixed results, for the fingerprints that its steps are given."""

from squadron_gen.agents.protocol import Turn
from squadron_gen.project.programs import execute_module
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.session.mode import Mode
from squadron_gen.runtime.session.session import Session
from squadron_gen.runtime.task.step import action_of
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result

BASE = {"root": "/project", "branch": "main", "commit": "c" * 40}
TREE = {"base": BASE, "folder": "/worktrees/a", "branch": "squadron/a"}
REVIEW = {
    "template": "slice",
    "verdict": "CONCERNS",
    "findings": [
        {"id": "F001", "severity": "note", "summary": "Plain"},
        {
            "id": "F002",
            "severity": "concern",
            "summary": "Full",
            "category": "tests",
            "location": "a.py:3",
            "description": "None cover it",
        },
    ],
    "summary": "Nearly",
    "score": 71.5,
    "criteria": {"scope": 80.0},
    "thresholds": {"pass_floor": 80.0, "concerns_floor": 50.0},
    "model": "opus",
    "documents": ["a.md"],
    "against": ["b.md"],
    "file": "review.md",
    "index": 101,
    "revision": 2,
    "sha": "c" * 40,
    "tree": "d" * 40,
    "warnings": ["Long"],
}
TURN = Turn("anthropic", "Asked", "Answered")
BY_TASK = {
    "worktree base": Result(COMPLETED, {"base": BASE}),
    "worktree add": Result(COMPLETED, {"added": TREE}),
    "worktree merge": Result(COMPLETED, {"removed": TREE["folder"]}),
    "worktree remove": Result(COMPLETED, {"removed": TREE["folder"]}),
}
BY_KIND = {
    "review": Result(COMPLETED, {}, notes={"verdict": "CONCERNS", "review": REVIEW}),
    "dispatch": Result(COMPLETED, "Answered", turn=TURN),
    "phase": Result(COMPLETED, {}, turn=TURN, notes={"context": "The phase's prompt"}),
    "summary": Result(COMPLETED, "Brief", notes={"rotate": True, "seeds": ["Brief"]}),
}


def fixed_result(task, context, values):
    if "/fails/inner" in context.address:
        raise StepFailed(Result(FAILED, error="It fails"))
    kind = action_of(task.fn, context, values).kind
    return BY_TASK.get(task.name) or BY_KIND.get(kind) or Result(COMPLETED)


def approve(gate):
    return {"approved": True, "by": None, "at": 0, "input": {"instructions": "Go"}}


def fingerprints_of(path):
    """By address, for the function that is named as its module is."""
    (launch := Launch(path.stem, cwd="/project")).record(journal := Journal())
    function = execute_module(path.read_text(), str(path))[path.stem]
    mode = Mode(performer=fixed_result, approver=approve)
    outcome = Session("0" * 32, journal, launch, {}, mode).play(function)
    assert outcome.status == "completed", outcome.error
    return {r["address"]: r["fingerprint"] for r in journal.every("step", "gate")}
