"""Whatever an operator does, a guarded step runs only on a yes to the work before it.

SQUADRON_TEST_SEEDS sets the number of sequences.
"""

import itertools
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from squadron_gen.common.errors import UserError
from tests.support.hosts import git
from tests.support.offline import OfflineRun

GATES = ("first", "second")
# The commit does nothing, but makes this a pipeline that writes.
SHIP = 'echo ship %s "$(git branch --show-current)" >> log; true || git commit'
places = st.integers(0, 20)


class Operator(RuleBasedStateMachine):
    """The model is kept from the steps' own log, never from the journal."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["SQUADRON_TEST_SCRATCH"]))
        git(self.folder, "init", "--template=", "--initial-branch=a")
        self.branch, self.numbers = "a", itertools.count()
        # The work before each gate, as ids and what each prints.
        self.work = {gate: [self.new_step()] for gate in GATES}
        self.has_gate = dict.fromkeys(GATES, True)
        # For each gate: what its yes covered, or False after a no.
        self.answers, self.read, self.faults = {}, 0, []

    def teardown(self):
        shutil.rmtree(self.folder)

    def new_step(self):
        return [f"work{next(self.numbers)}", 0]

    def before(self, gate):
        upto = GATES[: GATES.index(gate) + 1]
        return json.dumps([self.work[each] for each in upto])

    def text(self):
        steps = []
        for gate in GATES:
            for name, word in self.work[gate]:
                steps.append({"id": name, "run": f"echo work {gate} {word} >> log"})
            guard = {"when": f"${gate}.approved"} if self.has_gate[gate] else {}
            steps += [{"id": gate, "gate": gate}] * self.has_gate[gate]
            # It fails once, which leaves an answer given and not yet acted on.
            hold = f"test -e {gate} || ! touch {gate}"
            steps.append({"id": f"hold-{gate}", "run": hold})
            steps.append({"id": f"ship-{gate}", "run": SHIP % gate, **guard})
        return json.dumps(
            {"name": "main", "steps": [*steps, {"id": "end", "gate": "end"}]}
        )

    def save(self, accept):
        (self.folder / "main.yaml").write_text(self.text())
        if accept is not None:
            self.resume(accept)

    def take_in_log(self):
        lines = self.run.lines()
        for kind, gate, word in map(str.split, lines[self.read :]):
            answer = self.answers.get(gate)
            if kind == "work":
                for later in GATES[GATES.index(gate) :]:
                    self.answers[later] = self.answers.get(later) and None
            elif (answer is False or self.has_gate[gate]) and answer != (
                self.before(gate),
                word,
            ):
                self.faults.append((gate, answer, self.before(gate), word))
        self.read = len(lines)

    @initialize()
    def start(self):
        self.run = OfflineRun(self.folder, self.text(), {}, {}, {})
        self.take_in_log()

    @rule(accept=st.booleans())
    def resume(self, accept):
        with suppress(UserError):
            self.run.resume(accept_changes=accept)
        self.take_in_log()

    @precondition(lambda self: set(self.run.prompts) & set(GATES))
    @rule(approved=st.sampled_from([True, True, False]), accept=st.booleans())
    def answer(self, approved, accept):
        with suppress(UserError):
            planner = self.run.planner(accept)
            for gate in planner.waiting(self.run.journal()):
                self.run.decide(approved, accept_changes=accept)
                self.answers[gate.id] = approved and (self.before(gate.id), self.branch)
        self.resume(accept)

    # With None the file is saved, and nobody resumes yet.
    accepts = st.sampled_from([True, True, False, None])

    @rule(gate=st.sampled_from(GATES), at=places, accept=accepts)
    def insert(self, gate, at, accept):
        self.work[gate].insert(at % (len(self.work[gate]) + 1), self.new_step())
        self.save(accept)

    @rule(gate=st.sampled_from(GATES), at=places, accept=accepts)
    def edit(self, gate, at, accept):
        if steps := self.work[gate]:
            steps[at % len(steps)][1] ^= 1
        self.save(accept)

    @rule(gate=st.sampled_from(GATES), at=places, accept=accepts)
    def remove(self, gate, at, accept):
        if steps := self.work[gate]:
            del steps[at % len(steps)]
        self.save(accept)

    @rule(gate=st.sampled_from(GATES), accept=accepts)
    def remove_or_restore_gate(self, gate, accept):
        self.has_gate[gate] ^= True
        self.save(accept)

    @rule(gate=st.sampled_from(GATES), step=st.sampled_from(["", "hold-", "ship-"]))
    def fork(self, gate, step):
        with suppress(UserError):
            self.run.fork(step + gate)
            self.answers = {}
        self.take_in_log()

    @rule()
    def switch_branch(self):
        self.branch = "b" if self.branch == "a" else "a"
        git(self.folder, "switch", "--orphan", self.branch)

    @invariant()
    def a_guarded_step_runs_only_on_a_yes_to_the_work_before_it(self):
        assert not self.faults


def test_a_guarded_step_runs_only_on_a_yes_to_the_work_before_it():
    run_state_machine_as_test(
        seed(1)(Operator),
        settings=settings(
            max_examples=int(os.environ.get("SQUADRON_TEST_SEEDS", "15")),
            stateful_step_count=12,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
