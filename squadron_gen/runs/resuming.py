"""Continue a run, with or without an answer to one of its gates."""

import logging
from pathlib import Path

from squadron_gen.common.errors import UserError
from squadron_gen.common.identity import user_identity
from squadron_gen.common.values import as_text
from squadron_gen.project.programs import Program
from squadron_gen.runs.answers import AnswerRecorder, already_answered
from squadron_gen.runs.driver import Driver
from squadron_gen.runs.lookup import (
    RunHandle,
    find_by_token,
    find_run,
    gates_named,
    require_one_waiting,
)
from squadron_gen.runs.moved_folders import record_move
from squadron_gen.runtime.approvals.gate import Answer, answer_command, discard_unproven
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.journal.drivers import (
    Busy,
    allow_rerun,
    look_for_driver,
    unanswered_reruns,
)
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.session.outcome import Outcome, has_completed, last_ending
from squadron_gen.runtime.session.replay import require_folder
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.server.connection import Connection


def locate(
    connection: Connection,
    name: str | None,
    token: str | None,
    program: Program | None,
    *,
    is_answer: bool = False,
) -> RunHandle:
    pipeline = program.pipeline.name if program else None
    if token and not name:
        return find_by_token(connection.client, token, pipeline)
    if is_answer and not token and name in (None, "latest"):
        require_one_waiting(connection.client, pipeline)
    return find_run(connection.client, name or "latest", pipeline)


def find_folder(run: RunHandle, moved_to: str | None) -> None:
    """Call before the run's launch is read."""
    if moved_to:
        record_move(run.journal, moved_to)
    if not (run.flow_run.state and run.flow_run.state.is_completed()):
        require_folder(Path(run.launch.cwd), str(run.id))


def check_same_file(run: RunHandle, program: Program) -> None:
    """A file with the run's pipeline name may still be another pipeline."""
    original, named = Path(run.launch.source or ""), program.pipeline.path
    if original.is_file() and original.read_bytes() != named.read_bytes():
        raise UserError(
            f"this run belongs to {original}, and {named} is another pipeline;"
            " leave the file out, or add --accept-changes"
        )


def approve_reruns(
    run: RunHandle, name: str | None, key: Path | None, *, force: bool
) -> None:
    """Say yes to repeating what was cut off, whether or not a gate has asked yet."""
    if (other := look_for_driver(run.journal)) and not force:
        raise Busy(other)
    allow_rerun(run.journal, name or user_identity())
    answers = AnswerRecorder(run, Reporter(), key)
    for record in unanswered_reruns(run.journal):
        answers.record(Gate.from_record(record), Answer(True, name))


def resume(driver: Driver, token: str | None, answer: Answer | None) -> Outcome:
    run, journal = driver.run, driver.run.journal
    driver.answers.take_form_answers()
    named = unanswered_gate(run, token, answer)
    ending = last_ending(journal)
    if ending and has_completed(journal) and not driver.flagged:
        if answer:
            raise UserError(f"run {run.id} has already completed")
        driver.reporter.note(logging.INFO, "This run has already completed.")
        return run.outcome(ending)
    if not answer:
        return driver.resume()
    gate = _choose(driver, named, answer)
    if answer.approved and not named and (question := unseen_question(run, gate)):
        driver.reporter.note(logging.WARNING, question)
        return driver.resume()
    if answer.approved and driver.planner.asks_again(journal, gate):
        unused = f'the answer is not used, since "{gate.id}" has to ask again'
        driver.reporter.note(logging.WARNING, unused)
        # It is kept all the same, so that the gate shows only what differs.
        driver.answers.record(gate, answer)
        return driver.resume()
    driver.answers.record(gate, answer)
    return driver.resume_after_answer()


def unseen_question(run: RunHandle, gate: Gate) -> str | None:
    """What to say of a gate that was asked in a pass which then failed or was cut off."""
    ending = last_ending(run.journal)
    if (ending and gate.address in ending["waiting"]) or look_for_driver(run.journal):
        return None
    preview = "" if gate.preview is None else f"\n{as_text(gate.preview)}"
    return (
        f'the yes is not used, since the run never stopped to show "{gate.id}":'
        f"\n\n{gate.prompt}{preview}\n\nTo approve this: {answer_command(gate)} yes"
    )


def unanswered_gate(
    run: RunHandle, token: str | None, answer: Answer | None
) -> Gate | None:
    """The gate that the token names, which for an answer must have none yet."""
    journal, ending = run.journal, last_ending(run.journal)
    # A decision that no driver has seen yet may be forged, and must not block a true one.
    for address in ending["waiting"] if ending and answer else ():
        if record := journal.get(Records.GATE, address):
            discard_unproven(journal, Gate.from_record(record), Trust.read(journal))
    named = _named(run, token) if token else None
    if named and answer and run.is_decided(named):
        raise already_answered(named, run)
    return named


def _named(run: RunHandle, token: str) -> Gate:
    if not (found := gates_named(run.journal, token)):
        raise UserError(f"run {run.id} has no gate with this token")
    standing = run.journal.get(Records.GATE, found[0].address)
    if not standing or standing["token"] != found[0].token:
        raise UserError(
            f'the gate "{found[0].id}" has changed, and this token is for the old question'
        )
    return found[0]


def _choose(driver: Driver, named: Gate | None, answer: Answer) -> Gate:
    run, waiting = driver.run, driver.waiting()
    # A replay rejects what is overdue. A late answer still goes to that gate.
    asked = map(Gate.from_record, run.journal.current(Records.GATE).values())
    overdue = [g for g in asked if g.has_expired(answer.at) and not run.is_decided(g)]
    return choose_among(run, [*waiting, *overdue], named)


def choose_among(run: RunHandle, candidates: list[Gate], named: Gate | None) -> Gate:
    if named and named.token in (gate.token for gate in candidates):
        return named
    advice = "resume without an answer to go on"
    if named:
        raise UserError(
            f'the gate "{named.id}" is no longer waiting for this answer; {advice}'
        )
    if not candidates:
        raise UserError(f"run {run.id} has no waiting gate; {advice}")
    if len(candidates) > 1:
        rows = (f"  --token {gate.short_id}  {gate.address}" for gate in candidates)
        raise UserError("\n".join(["several gates are waiting; name one:", *rows]))
    return candidates[0]
