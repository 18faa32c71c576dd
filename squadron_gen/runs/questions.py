"""Put gates to the person at the terminal, while the run works and once it has paused."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from squadron_gen.common.errors import UserError
from squadron_gen.runs.answers import AnswerRecorder, Ask
from squadron_gen.runs.lookup import open_gates
from squadron_gen.runtime.journal.prefect_store import reaching
from squadron_gen.runtime.values.gate import Gate

# Prints a gate, with the commands that answer it.
Show = Callable[[Gate], None]
# In the thread of a question that is put while the run works. Once the event is set,
# whatever waits for the person's reply gives up.
WITHDRAWN: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar(
    "squadron_withdrawn", default=None
)


class _Question(NamedTuple):
    gate: Gate
    thread: threading.Thread
    withdrawn: threading.Event
    answered: threading.Event


class Questions:
    """One question is open at a time. It stays open if the run pauses meanwhile."""

    def __init__(
        self, answers: AnswerRecorder, ask: Ask | None, show: Show | None
    ) -> None:
        self._answers, self._run = answers, answers.run
        self._ask, self._show = ask, show
        self._open: _Question | None = None
        # By token: the gates that have been left for later, and those that were printed.
        self._put_off: set[str] = set()
        self._shown: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._withdraw()

    def attend(self, gates: Sequence[Gate]) -> None:
        """Call often with the gates that wait while the run works. It does not wait."""
        self._follow_open_question(gates)
        now = time.time()
        for gate in gates:
            if self._open:
                return
            if self._run.is_decided(gate) or gate.has_expired(now):
                continue
            if self._ask and self._may_put(gate):
                self._put(gate)
            elif self._show and gate.token not in self._shown:
                self._shown.add(gate.token)
                self._show(gate)

    def ask_in_pause(self, gates: Sequence[Gate]) -> bool:
        """False if they are left waiting."""
        question = self._open
        if question and question.gate.token in (gate.token for gate in gates):
            # As at any question, Ctrl-C leaves it for later.
            with suppress(KeyboardInterrupt):
                question.thread.join()
            self._withdraw()
            return question.answered.is_set() or self._run.is_decided(question.gate)
        self._withdraw()
        gate = next(filter(self._may_put, gates), None)
        return bool(gate and self._answers.ask_until_decided(gate, self._ask))

    def _may_put(self, gate: Gate) -> bool:
        return not (gate.on_forge or gate.token in self._put_off)

    def _follow_open_question(self, gates: Sequence[Gate]) -> None:
        if not (question := self._open):
            return
        gate = question.gate
        if not question.thread.is_alive():
            self._open = None
            # Not by the journal, in which a gate that asks again has no decision.
            if not question.answered.is_set():
                # As in a paused run, "later" is for all that wait.
                self._put_off |= {each.token for each in (gate, *gates)}
        elif gate.token not in (each.token for each in open_gates(self._run.journal)):
            self._withdraw()

    def _put(self, gate: Gate) -> None:
        withdrawn, answered = threading.Event(), threading.Event()

        def ask() -> None:
            WITHDRAWN.set(withdrawn)
            try:
                with reaching(self._run.client.api_url):
                    if self._answers.ask_until_decided(gate, self._ask):
                        answered.set()
            except UserError as error:
                # It is no reason to stop the branches that work.
                self._answers.reporter.note(logging.WARNING, str(error))

        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=[ask], daemon=True)
        self._open = _Question(gate, thread, withdrawn, answered)
        thread.start()

    def _withdraw(self) -> None:
        question, self._open = self._open, None
        if question:
            question.withdrawn.set()
            question.thread.join()
