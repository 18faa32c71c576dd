"""Put a gate's question on its pull request or an issue, and verify the answers with the forge.

Only the run turns what is on the forge into a decision. Whoever wakes it decides nothing.
"""

import logging
import math
import threading
import time
from contextlib import suppress
from os.path import commonprefix
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from squadron_gen.common.action_kinds import ActionKind
from squadron_gen.common.errors import UserError
from squadron_gen.common.hashing import fingerprint
from squadron_gen.common.values import ABSENT, Json, int_at, text_at
from squadron_gen.forge.values import User
from squadron_gen.runtime.approvals import pull_request_text
from squadron_gen.runtime.journal import choices
from squadron_gen.runtime.journal.records import (
    Decision,
    ForgeAnswerData,
    Records,
    StepRecord,
    TimedDecision,
)
from squadron_gen.runtime.journal.stores import PrefectUnavailable
from squadron_gen.runtime.session.announcements import Ended
from squadron_gen.runtime.session.forge_records import (
    ForgeWait,
    record_wait,
    trigger_of,
)
from squadron_gen.runtime.session.scope import Scope
from squadron_gen.runtime.task.context import TaskContext
from squadron_gen.runtime.task.forge.base import proposal_in
from squadron_gen.runtime.task.forge.gate_access import GateAccess
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.control_flow import StepFailed
from squadron_gen.runtime.values.gate import Gate, GatedIssue, GatedPullRequest
from squadron_gen.runtime.values.result import FAILED, Result

if TYPE_CHECKING:
    from squadron_gen.forge.answers import Answer, Question
    from squadron_gen.forge.client import ForgeClient
    from squadron_gen.forge.questions import QuestionThread

# In the notes of a gate whose `pullRequest` step was skipped.
NOTHING_TO_ASK = "nothing_to_ask"
# Until a suspended run tries again to reach a forge that is down.
_RETRY_SECONDS = 120
# How far a worker's clock may be ahead of the forge's.
_CLOCK_SECONDS = 3600
_ACCESS = GateAccess()
_LOCKS: "WeakValueDictionary[tuple[str, str], threading.Lock]" = WeakValueDictionary()
_FINDING_LOCK = threading.Lock()


def _lock_of(scope: Scope, address: str) -> threading.Lock:
    """All the branches under one budget come to the same question."""
    with _FINDING_LOCK:
        return _LOCKS.setdefault((scope.session.run_id, address), threading.Lock())


def gated_pull_request(output: Json, approvals: int) -> GatedPullRequest | None:
    """From the output of a `pullRequest` or an `issue`. None if the step was skipped."""
    if output is ABSENT or not (proposal := proposal_in(output)):
        return None
    return GatedPullRequest(
        number=proposal.number,
        url=text_at(output, "url"),
        branch=text_at(output, "branch"),
        base=proposal.base,
        commit=proposal.commit,
        tree=text_at(output, "tree"),
        approvals=approvals,
    )


def issue_to_ask_on(scope: Scope, address: str) -> GatedIssue:
    """For a question of the run's own. A run that has no issue or pull request opens one."""
    context, trigger = _context(scope, address), trigger_of(scope.session.journal)
    step = _nearest_on_forge(scope)
    if step and (step["type"] == ActionKind.PULL_REQUEST or not trigger):
        output = step["result"].get("output")
        return GatedIssue(number=int_at(output, "number"), url=text_at(output, "url"))
    try:
        if not trigger:
            return _open_issue(scope, context)
        place = _ACCESS.location(context)
        # Both forges lead from there to a pull request of that number.
        url = f"{place.url}/{place.repository}/issues/{trigger.number}"
        return GatedIssue(number=trigger.number, url=url)
    except PrefectUnavailable:
        raise
    except UserError as error:
        fault = (
            f"the run has a question, and could not put it on the forge: {error}\nLet the"
            ' token open issues there and resume, or give the pipeline "signers"'
        )
        raise _own_failure(_masked(context, fault)) from None


def _nearest_on_forge(scope: Scope) -> StepRecord | None:
    """The step with the pull request or the issue that this branch has most to do with."""

    def nearness(step: StepRecord) -> tuple[int, bool]:
        shared = commonprefix([scope.path, step["address"]])
        return shared.count("/"), step["type"] == ActionKind.PULL_REQUEST

    # Voided ones too, since redoing a step does not take its pull request away.
    latest_first = [
        step
        for step in reversed(scope.session.journal.every(Records.STEP))
        if step["type"] in (ActionKind.PULL_REQUEST, ActionKind.ISSUE)
        and text_at(step["result"].get("output"), "url")
    ]
    return max(latest_first, key=nearness, default=None)


def _open_issue(scope: Scope, context: TaskContext) -> GatedIssue:
    from squadron_gen.forge.inert_text import inert
    from squadron_gen.forge.questions import issue_for_question

    run, notes = scope.session.run_id, context.notes
    title = f"A run of {inert(notes.pipeline)} has a question"
    body = f"Run `{run}` asks its question below, and closes this issue once answered."
    key, since = fingerprint([run, context.address]), notes.started - _CLOCK_SECONDS
    with _lock_of(scope, context.address), _ACCESS.connect(context) as client:
        issue = issue_for_question(client, key, title, body, since)
    return GatedIssue(number=issue.number, url=issue.url, is_for_question=True)


def _context(scope: Scope, address: str) -> TaskContext:
    link, notes = scope.session.link, scope.sequence.notes
    return TaskContext(address, scope.step_env, link, notes=notes)


def _masked(context: TaskContext, error: str) -> str:
    # A secret that cannot be read is itself a fault, and leaves nothing to mask.
    with suppress(UserError):
        return context.mask(error)
    return error


def _own_failure(error: str) -> StepFailed:
    """A question of the run's own is no step, so the step that raised it fails."""
    return StepFailed(Result(FAILED, error=error, is_rejection=True))


def failure(scope: Scope, address: str, error: str) -> StepFailed:
    """As with a no, no `onError` or `retry` leads the run past it."""
    result = Result(FAILED, error=error, is_rejection=True)
    scope.session.announce(Ended(address, "gate", result))
    return StepFailed(result)


def verified_decision(scope: Scope, gate: Gate) -> TimedDecision | None:
    """None leaves the gate waiting. A replay or a test reaches no forge."""
    if not scope.session.mode.clock.keeps_time:
        return scope.session.decision(gate)
    with _lock_of(scope, gate.address):
        return _verified_decision(scope, gate)


def _verified_decision(scope: Scope, gate: Gate) -> TimedDecision | None:
    session, journal, address = scope.session, scope.session.journal, gate.address
    # A yes about the checkout is not used until its files have been compared too.
    mark = addresses.sub_address(address, gate.short_id) if gate.issue else address
    # A yes that the run has yet to act on is checked afresh, whoever recorded it.
    is_verified = choices.is_used(journal, mark)
    known = journal.get(Records.DECISION, address)
    if known and known["approved"] and not is_verified:
        journal.forget(Records.DECISION, address)
    conversation = _Conversation(scope, gate)
    if not (journal.get(Records.DECISION, address) or session.is_cancelled):
        is_verified = conversation.look()
    if not (decision := session.decision(gate)):
        return None
    if decision["approved"]:
        if not is_verified:
            journal.forget(Records.DECISION, address)
            return None
        choices.mark_used(journal, mark)
    session.wakeups.pop(address, None)
    if not (scope.replaying or session.is_cancelled):
        conversation.conclude(decision)
    return decision


def look_while_held(scope: Scope, gate: Gate) -> None:
    """The branch meets any fault again when it goes on, or in the next pass."""
    with suppress(UserError, PrefectUnavailable), _lock_of(scope, gate.address):
        _Conversation(scope, gate).exchange()


class _Conversation:
    def __init__(self, scope: Scope, gate: Gate) -> None:
        assert gate.on_forge
        self._scope, self._session = scope, scope.session
        self._gate, self._pull = gate, gate.pull_request
        self._place, self._context = gate.on_forge, _context(scope, gate.address)

    def look(self) -> bool:
        """As `exchange`, but a fault fails the gate, unless it may pass by itself."""
        from squadron_gen.forge.rest import Unavailable

        gate, session = self._gate, self._session
        try:
            return self.exchange()
        except PrefectUnavailable:
            raise
        except Unavailable as error:
            if gate.has_expired(time.time()):
                fault = f"it is not known whether the answer came in time: {error}"
                raise self._failure(fault) from None
            self._context.warn(f"the gate goes on waiting: {error}")
            if session.mode.clock.suspends_for(math.inf):
                due = error.until or time.time() + _RETRY_SECONDS
                session.wakeups[gate.address] = due
            return False
        except UserError as error:
            raise self._failure(str(error)) from None

    def _failure(self, error: str) -> StepFailed:
        error = _masked(self._context, error)
        if self._gate.issue:
            return _own_failure(error)
        return failure(self._scope, self._gate.address, error)

    def _thread(self, client: "ForgeClient") -> "QuestionThread":
        from squadron_gen.forge.questions import QuestionThread

        number, short_id = self._place.number, self._gate.short_id
        return QuestionThread(client, number, short_id, about_commit=bool(self._pull))

    def exchange(self) -> bool:
        """Ask, reply and decide, as far as each is due. True if it recorded a decision."""
        from squadron_gen.forge.answers import AnswerReader

        gate, pull, context = self._gate, self._pull, self._context
        with _ACCESS.connect(context) as client:
            about = client.location, self._place.number, pull.commit if pull else ""
            record_wait(
                self._session.journal, ForgeWait(gate.address, "answer", *about)
            )
            thread = self._thread(client)
            is_new = not thread.asked
            asked = thread.asked or thread.ask(self._question_text(client))
            question = self._question(client, warns=is_new)
            reader = AnswerReader(client, question, asked, thread.comments)
            yeses, noes, refusals = reader.tally(thread.refused, thread.last_closed)
            is_approved = not noes and len(yeses) >= (pull.approvals if pull else 1)
            # A person who has approved may be quicker to merge than the run.
            if reader.pull and not (is_approved and reader.pull.state == "merged"):
                _require_open(reader.pull.state, reader.pull.url)
            for refusal in refusals:
                url = refusal.answer.source.url
                context.warn(f"{url} does not count, since {refusal.fault}")
                thread.refuse(refusal)
            if noes:
                return self._decide(noes, reader.reasons(noes))
            if is_approved:
                return self._decide(yeses, "\n\n".join(y.text for y in yeses if y.text))
            # Just after the run's own push, a forge may still show the head before it.
            if pull and reader.has_moved and not is_new:
                moved = pull_request_text.moved_text(gate, pull)
                context.warn(moved)
                thread.tell_of_move(moved)
        return False

    def _question_text(self, client: "ForgeClient") -> str:
        """Raises UserError, before anyone is asked, if no answer could count."""
        if self._pull:
            pull = client.pull_request(self._pull.number)
            _require_open(pull.state, pull.url)
        for name in self._gate.allowed_names:
            if "/" in name:
                client.team_members(*name.split("/", 1))
        run_url, mask = self._session.mode.host.url(), self._context.mask
        return pull_request_text.question_text(self._gate, run_url, mask)

    def _question(self, client: "ForgeClient", *, warns: bool) -> "Question":
        from squadron_gen.forge.answers import Question

        gate, pull = self._gate, self._pull
        starter = None if gate.allow_self_approval else self._starter(client)
        if warns and not (gate.allow_self_approval or starter):
            self._context.warn(
                "self-approval is forbidden, which cannot be checked: no account on the"
                " forge is known to have started this run. Start runs with --as LOGIN"
            )
        step = addresses.without_counts(gate.address)
        return Question(
            number=self._place.number,
            short_id=gate.short_id,
            commit=pull.commit if pull else "",
            base=pull.base if pull else "",
            approvers=gate.allowed_names,
            starter=starter,
            deadline=client.now + (gate.deadline or math.inf) - time.time(),
            other_ids={
                record["token"][-8:]
                for record in self._session.journal.every(Records.GATE)
                if addresses.without_counts(record["address"]) != step
            },
        )

    def _starter(self, client: "ForgeClient") -> User | None:
        if trigger := trigger_of(self._session.journal):
            return trigger.by
        name = self._session.launch.initiator
        return client.user(name) if name else None

    def _decide(self, answers: "list[Answer]", comment: str) -> bool:
        decision: Decision = {
            "approved": answers[0].approved,
            "by": ", ".join(each.author.login for each in answers),
            "forge": [
                ForgeAnswerData(
                    login=each.author.login,
                    user_id=each.author.id,
                    kind=each.kind,
                    url=each.source.url,
                )
                for each in answers
            ],
        }
        if comment:
            decision["comment"] = self._context.mask(comment)
        # Only a checkpoint has one, for its instructions.
        if comment and decision["approved"] and (fields := self._gate.input_fields):
            decision["input"] = {fields[0].name: decision["comment"]}
        about = self._pull or self._gate.changes
        shown = {"tree": about.tree} if about and about.tree else {}
        return self._session.journal.claim(
            Records.DECISION, self._gate.address, **decision, **shown, via="forge"
        )

    def conclude(self, decision: Decision) -> None:
        """The decision stands whatever goes wrong here."""
        gate, pull, url = self._gate, self._pull, self._place.url
        try:
            if pull and pull.tree and not decision["approved"]:
                self._take_up_commits(pull)
            with _ACCESS.connect(self._context) as client:
                thread = self._thread(client)
                if gate.issue and gate.issue.is_for_question and not thread.is_closed:
                    client.close_issue(gate.issue.number)
                thread.close(pull_request_text.outcome_text(gate, decision))
        except UserError as error:
            self._session.warn(f"the question on {url} still looks open: {error}")

    def _take_up_commits(self, pull: GatedPullRequest) -> None:
        """Or the next round could push nothing, since it never overwrites them."""
        try:
            head = _ACCESS.take_up_commits(self._context, pull)
        except UserError as error:
            self._context.warn(f"commits that others pushed are not taken up: {error}")
            return
        if head:
            message = (
                f"{self._gate.address}: going on from {head[:12]}, as pushed there"
            )
            self._session.mode.reporter.note(logging.INFO, message)


def _require_open(state: str, url: str) -> None:
    if state == "closed":
        raise UserError(f"{url} has been closed. To go on, reopen it and resume")
    if state == "merged":
        raise UserError(f"{url} has been merged without this gate's approval")
