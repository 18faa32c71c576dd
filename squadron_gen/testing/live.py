"""Run tests several times with real agents, each time in a copy of the project."""

import math
import os
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from squadron_gen.agents.protocol import Usage
from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.default_budget import UNPRICED_TOKENS_PER_USD
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.programs import Program
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import TimedDecision
from squadron_gen.runtime.journal.transcripts import TranscriptStore, in_order
from squadron_gen.runtime.session.executions import ExecutionLog, executions
from squadron_gen.runtime.task.agent import Question
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.budget import Budget
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.runtime.values.result import FAILED
from squadron_gen.testing.case_runner import CaseRunner
from squadron_gen.testing.cases import Case
from squadron_gen.testing.copies import ProjectCopy
from squadron_gen.testing.earlier_version import EarlierVersion
from squadron_gen.testing.mocks import GATES
from squadron_gen.testing.runner import CaseResult, judge
from squadron_gen.testing.transcripts import Transcripts
from squadron_gen.testing.tries import TriedCase, Try, passed, rate_of_test

_SPENT = "the --budget is spent"


class LiveOptions(NamedTuple):
    repeat: int
    # In US dollars, for all the tests and both versions.
    budget: float
    model: str | None = None
    against: str | None = None


@contextmanager
def live_tests(options: LiveOptions) -> Iterator["LiveTests"]:
    with (
        _without_git_variables(),
        tempfile.TemporaryDirectory(prefix="squadron-live-") as scratch,
    ):
        yield LiveTests(options, Path(scratch).resolve())


class LiveTests:
    """Holds all its tests to one budget."""

    def __init__(self, options: LiveOptions, scratch: Path) -> None:
        self.options, self.spent = options, 0.0
        self.earlier = None
        if options.against is not None:
            self.earlier = EarlierVersion(options.against, scratch / "earlier")
        self._now, self._transcripts = ProjectCopy(scratch / "now"), Transcripts()
        self._reached: set[str] = set()
        self._pairs = 0

    @property
    def left(self) -> float:
        return self.options.budget - self.spent

    def run(
        self, program: Program, cases: Sequence[Case], advance: Callable[[], None]
    ) -> CaseResult:
        """One test, with all its cases. `advance` is called after each."""
        name, began, self._reached = cases[0].test, time.perf_counter(), set()
        earlier, obstacle, tried = None, "", []
        try:
            earlier = self.earlier.program_for(program, cases) if self.earlier else None
        except UserError as error:
            obstacle = f"{name}: {error}"
        for case in cases:
            now, before = self._tries(program, earlier, case)
            tried.append(TriedCase(case.name, case.label, now, before, obstacle))
            advance()
        wanted = len(cases) * self.options.repeat * (2 if earlier else 1)
        problems = _problems(tried, wanted, cases[0].min_pass_rate)
        seconds = time.perf_counter() - began
        return CaseResult(name, problems, seconds, frozenset(self._reached), tried)

    def _tries(
        self, program: Program, earlier: Program | None, case: Case
    ) -> tuple[list[Try], list[Try]]:
        """Those of today's version, and those of the earlier one."""
        now, before = list[Try](), list[Try]()
        turns: list[tuple[Program, EarlierVersion | None, list[Try]]]
        turns = [(program, None, now)]
        if earlier:
            turns.append((earlier, self.earlier, before))
        for _ in range(self.options.repeat):
            # They take turns to go first, so that neither always has the warmer cache.
            self._pairs += 1
            for each, version, tries in turns if self._pairs % 2 else turns[::-1]:
                if self.left > 0:
                    tries.append(self._try(each, case, version))
        return now, before

    def _try(self, program: Program, case: Case, earlier: EarlierVersion | None) -> Try:
        copy = earlier.copy if earlier else self._now
        # The file of cases has the answers.
        with copy.for_try(without=filter(None, [case.file])) as root:
            if earlier:
                earlier.add_inputs(case, self._now, root)
            try:
                runner = _Runner(self, root, root / copy.folder, program, case)
            except UserError as error:
                return Try([str(error)], is_conclusive=False)
            result = judge(runner)
        self.spent += runner.charged()
        usage = runner.session.link.ledger.total
        if not earlier:
            self._reached |= result.reached
        if not result.problems:
            return Try((), usage)
        title = f"{case.name}, at {earlier.revision}" if earlier else case.name
        transcript = self._transcripts.save(title, result.problems, runner.logs)
        is_conclusive = not (runner.was_cut_short or runner.had_no_answer)
        return Try(result.problems, usage, transcript, is_conclusive)


def _problems(tried: Sequence[TriedCase], wanted: int, least: float) -> list[str]:
    """Why a test fails, which was to have `wanted` tries and a pass rate of `least`."""
    made = sum(len(case.now) + len(case.before) for case in tried)
    rate = rate_of_test(tried)
    if made < wanted or not rate:
        return [f"{_SPENT}, after {made} of {wanted} tries", *_failures(tried)]
    # A mean of thirds and the like may fall a rounding error short.
    if rate.rate < least and not math.isclose(rate.rate, least):
        return [f"the pass rate is under {least:.0%}", *_failures(tried)]
    return []


def _failures(tried: Sequence[TriedCase]) -> Iterator[str]:
    for case in tried:
        texts = dict.fromkeys(text for each in case.now for text in each.problems)
        if texts and case.label:
            lead = f"{case.label}: {passed(case.now)} of {len(case.now)} passed"
            yield "\n".join([lead, *(textwrap.indent(text, "  ") for text in texts)])
        else:
            yield from texts


class _Runner(CaseRunner):
    def __init__(
        self, tests: LiveTests, root: Path, folder: Path, program: Program, case: Case
    ) -> None:
        launch = Launch(
            program.pipeline.name,
            str(program.pipeline.path.absolute()),
            args=case.args,
            cwd=str(folder),
            model=tests.options.model,
        )
        super().__init__(program, case, launch)
        self._root, self._left = root, tests.left
        self._questions: set[str] = set()
        self._was_refused_money = False

    def charged(self) -> float:
        ledger = self.session.link.ledger
        return ledger.counted_usd

    @cached_property
    def logs(self) -> list[ExecutionLog]:
        """Once the run has ended."""
        journal = self.session.journal
        batches = TranscriptStore(journal.store).batches().refresh()
        return executions(journal.refresh(), in_order(batches))

    @property
    def was_cut_short(self) -> bool:
        """By `--budget`. To overspend a budget of its own is the pipeline's failure."""
        return self._was_refused_money and self.charged() >= self._left

    @property
    def had_no_answer(self) -> bool:
        """Whether an agent failed before its model had said a word, as with no key."""
        silent = (e for e in self.logs if e.status == FAILED and e.usage == Usage())
        return any(
            each.address in self._questions or "adapter" in each.last("agent")
            for each in silent
        )

    def is_real(self, action: Action) -> bool:
        return action.kind.has(Trait.CALLS_MODEL) or super().is_real(action)

    def before_real(self, action: Action, context: TaskContext) -> None:
        folder = context.step_env.folder(getattr(action, "cwd", None))
        if not (
            action.kind.has(Trait.PURE) or folder.resolve().is_relative_to(self._root)
        ):
            raise UserError(f"{folder} is outside the test's copy; mock this step")
        super().before_real(action, context)
        self.session.keep_transcript(context)
        if isinstance(action, Question):
            self._questions.add(context.address)
        if action.kind.has(Trait.CALLS_MODEL):
            if self.charged() >= self._left:
                self._was_refused_money = True
                raise UserError(_SPENT)
            tokens = math.ceil(self._left * UNPRICED_TOKENS_PER_USD)
            left = Budget(usd=self._left, unpriced_tokens=tokens)
            context.step_env = context.step_env.capped("", left)

    def decision(self, gate: Gate) -> TimedDecision | None:
        """More money is refused, and so is a tool call that the test has no answer for."""
        if not addresses.is_sub_address(gate.address):
            return super().decision(gate)
        step, _, label = gate.address.partition("!")
        refusal: TimedDecision = {"approved": False, "by": None, "at": 0}
        if label.startswith("budget"):
            self._was_refused_money = True
            return refusal
        mock = self.next_mock(GATES, step)
        return refusal if mock is None else self._decision(gate, mock)


@contextmanager
def _without_git_variables() -> Iterator[None]:
    """In a git hook they name the real repository, whatever folder git is run in."""
    here = Workspace(Path.cwd(), os.environ)
    names = git.git(here, "rev-parse", "--local-env-vars").split()
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
