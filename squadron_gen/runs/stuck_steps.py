"""Find the steps at which a run has failed or met a limit, and say how to help them."""

import shlex

from squadron_gen.common.action_kinds import ActionKind, Trait
from squadron_gen.runtime.journal.help import agents_failure
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records, StepRecord
from squadron_gen.runtime.session.outcome import last_ending
from squadron_gen.runtime.values.result import FAILED


def failed_steps(journal: Journal) -> list[StepRecord]:
    """Those that a resume would run again."""
    ending, standing = last_ending(journal), journal.current(Records.STEP)
    redone = (standing.get(key) for key in (ending["redo"] if ending else ()))
    return [step for step in redone if step and step["result"].get("status") == FAILED]


def is_agents_work(step: StepRecord) -> bool:
    """Nobody can stand in for a check or a review."""
    return ActionKind(step["type"]).has(Trait.WORKS)


def can_continue(journal: Journal, step: StepRecord) -> bool:
    failure = agents_failure(journal, step["address"])
    return bool(failure and failure.get("can_continue"))


def ways_to_help(journal: Journal, run: str) -> list[str]:
    """Lines for a person, if the run has failed at an agent that had begun its work."""
    failed = failed_steps(journal)
    stuck = [step for step in failed if can_continue(journal, step)]
    lines = [f"Or tell the agent how to go on: squadron resume {run} --continue TEXT"]
    lines = lines if stuck else []
    for step in failed:
        if is_agents_work(step) and (step in stuck or "by_hand" in step):
            done = f"squadron resume {run} --done {shlex.quote(step['address'])}"
            lines.append(f"Or finish its work yourself, and then: {done}")
    return lines


def waiting_for_limits(journal: Journal) -> list[str]:
    """The addresses of the steps that have paused at a usage limit."""
    stops = journal.current(Records.SPEND).values()
    last = {stop["address"].partition("!")[0]: stop for stop in stops}
    limited = (address for address, stop in last.items() if "limit" in stop)
    return [address for address in limited if not journal.get(Records.STEP, address)]
