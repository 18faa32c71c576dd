"""Run a test several times with real agents, each time in a copy of the project."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from squadron_gen.common.action_kinds import Trait
from squadron_gen.common.default_budget import DEFAULT_BUDGET
from squadron_gen.common.errors import UserError
from squadron_gen.lifecycle import git
from squadron_gen.lifecycle.workspace import Workspace
from squadron_gen.project.discovery import files_under
from squadron_gen.project.programs import Program
from squadron_gen.runtime.journal.launch import Launch
from squadron_gen.runtime.journal.records import TimedDecision
from squadron_gen.runtime.session.outcome import Outcome
from squadron_gen.runtime.task.context import Action, TaskContext
from squadron_gen.runtime.values import addresses
from squadron_gen.runtime.values.budget import Budget, Cap
from squadron_gen.runtime.values.gate import Gate
from squadron_gen.testing.case_runner import CaseRunner
from squadron_gen.testing.cases import Case
from squadron_gen.testing.mocks import GATES
from squadron_gen.testing.runner import CaseResult, run_case

_SPENT = "the --budget is spent"
# A model with no price is charged at the rate of a run's default budget.
_TOKENS_PER_USD = (
    DEFAULT_BUDGET["budget.unpriced_tokens"] / DEFAULT_BUDGET["budget.usd"]
)


class LiveTests:
    """Holds all its tests to one budget, in US dollars."""

    def __init__(self, repeat: int, budget: float) -> None:
        self.repeat, self.budget = repeat, budget
        self.spent = 0.0

    def run(self, program: Program, case: Case) -> CaseResult:
        tries, before = list[CaseResult](), self.spent
        while len(tries) < self.repeat and self.spent < self.budget:
            with _without_git_variables(), _copy_of_project() as (root, folder):
                tries.append(
                    run_case(program, case, partial(_Runner, self, root, folder))
                )
        failed = [each for each in tries if each.problems]
        passed, seconds = len(tries) - len(failed), sum(each.seconds for each in tries)
        problems = []
        if len(tries) < self.repeat:
            problems.append(f"{_SPENT}, after {len(tries)} of {self.repeat} tries")
        elif passed / self.repeat < case.min_pass_rate:
            problems.append(f"the pass rate is under {case.min_pass_rate:.0%}")
        if problems:
            problems += dict.fromkeys(text for each in failed for text in each.problems)
        return CaseResult(
            case.name,
            problems,
            seconds,
            frozenset(address for each in tries for address in each.reached),
            f"{passed} of {len(tries)} passed ({passed / (len(tries) or 1):.0%}),"
            f" ${self.spent - before:.4f}, {seconds:.1f} s",
        )


class _Runner(CaseRunner):
    def __init__(
        self, tests: LiveTests, root: Path, folder: Path, program: Program, case: Case
    ) -> None:
        source = str(program.pipeline.path.absolute())
        launch = Launch(program.pipeline.name, source, args=case.args, cwd=str(folder))
        super().__init__(program, case, launch)
        self._tests, self._root = tests, root
        self._left = tests.budget - tests.spent

    def run(self) -> Outcome:
        try:
            return super().run()
        finally:
            self._tests.spent += self._charged()

    def _charged(self) -> float:
        ledger = self.session.link.ledger
        unpriced = ledger.unpriced_tokens(Cap("", Budget()))
        return ledger.total.cost_usd + unpriced / _TOKENS_PER_USD

    def is_real(self, action: Action) -> bool:
        return action.kind.has(Trait.CALLS_MODEL) or super().is_real(action)

    def before_real(self, action: Action, context: TaskContext) -> None:
        folder = context.step_env.folder(getattr(action, "cwd", None))
        if not (
            action.kind.has(Trait.PURE) or folder.resolve().is_relative_to(self._root)
        ):
            raise UserError(f"{folder} is outside the test's copy; mock this step")
        super().before_real(action, context)
        if action.kind.has(Trait.CALLS_MODEL):
            if self._charged() >= self._left:
                raise UserError(_SPENT)
            tokens = math.ceil(self._left * _TOKENS_PER_USD)
            left = Budget(usd=self._left, unpriced_tokens=tokens)
            context.step_env = context.step_env.capped("", left)

    def decision(self, gate: Gate) -> TimedDecision | None:
        """More money is refused, and so is a tool call that the test has no answer for."""
        if not addresses.is_sub_address(gate.address):
            return super().decision(gate)
        step, _, label = gate.address.partition("!")
        mock = None if label.startswith("budget") else self.next_mock(GATES, step)
        refusal: TimedDecision = {"approved": False, "by": None, "at": 0}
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


@contextmanager
def _copy_of_project() -> Iterator[tuple[Path, Path]]:
    """The copy's root, and the folder in it that stands for the current one.

    It has the repository's branches and none of its remotes, so a push goes nowhere.
    """
    here = Workspace(Path.cwd().resolve(), os.environ)
    top = git.query(here, "rev-parse", "--show-toplevel")
    root = Path(top) if top else here.folder
    with tempfile.TemporaryDirectory(prefix="squadron-live-") as scratch:
        copy = Path(scratch).resolve() / root.name
        (folder := copy / here.folder.relative_to(root)).mkdir(parents=True)
        if top:
            git.git(
                here, "clone", "--mirror", "--shared", "--", top, str(copy / ".git")
            )
            sub_address = Workspace(copy, os.environ)
            git.git(sub_address, "config", "core.bare", "false")
            git.git(sub_address, "config", "--remove-section", "remote.origin")
            git.git(sub_address, "reset", "--quiet")
        # An agent's key may be in `.env`, which git is told to ignore.
        for path in {*files_under(root), *here.folder.glob(".env")} - {root / ".git"}:
            (target := copy / path.relative_to(root)).parent.mkdir(
                parents=True, exist_ok=True
            )
            # A link to a file becomes a file, so that nothing is written through it.
            if path.is_file():
                shutil.copy2(path, target)
        yield copy, folder
