"""Whatever an operator does, a step behind a gate runs only on a yes to the work before
it, and a run that would exit 0 has left no problem that a person did not accept.

SQUADRON_TEST_SEEDS sets the number of sequences.
"""

import itertools
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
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
from tests.support.model_server import ModelServer
from tests.support.offline import OfflineRun

GATES = ("first", "second")
# Git does nothing here, but makes this a pipeline that writes and ships.
SHIP = 'echo ship %s "$(git branch --show-current)" >> log; true || git push'
places = st.integers(0, 20)
FLAGS = {"source": ["a"], "as": "job", "on_item_failure": "continue"}
# Steps that go wrong without failing the run, by the words that a gate has for each.
TROUBLES = {
    "the item": {
        "each": {**FLAGS, "name": "all", "steps": [{"id": "x", "run": "false"}]}
    },
    "the verdict": {"review": {"name": "look", "template": "code", "files": "code.py"}},
}
NESTINGS = {
    "none": lambda gate: gate,
    "arm": lambda gate: {"branch": {"conditions": [{"when": "true", "steps": [gate]}]}},
    "parallel": lambda gate: {"parallel": {"branches": {"only": [gate]}}},
    "rounds": lambda gate: {"loop": {"max": 1, "steps": [gate]}},
}


def for_each_gate(strategy):
    return st.fixed_dictionaries(dict.fromkeys(GATES, strategy))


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
        self.accepted = set()
        (self.folder / "code.py").write_text("N = 1\n")

    def teardown(self):
        shutil.rmtree(self.folder)

    def new_step(self):
        return [f"work{next(self.numbers)}", 0]

    def before(self, gate):
        upto = GATES[: GATES.index(gate) + 1]
        return json.dumps([self.work[each] for each in upto])

    def unaccepted(self, gate):
        upto = (*GATES, "end")[: (*GATES, "end").index(gate) + 1]
        return {each for name in upto for each in self.troubles[name]} - self.accepted

    def text(self):
        steps = []
        for gate in GATES:
            for name, word in self.work[gate]:
                steps.append({"id": name, "run": f"echo work {gate} {word} >> log"})
            steps += [TROUBLES[each] for each in self.troubles[gate]]
            is_guarded = self.has_gate[gate] and self.guarded[gate]
            guard = {"when": f"${gate}.approved"} if is_guarded else {}
            asking = NESTINGS[self.nesting[gate]]({"id": gate, "gate": gate})
            steps += [{"id": f"around-{gate}"} | asking] * self.has_gate[gate]
            # It fails once, which leaves an answer given and not yet acted on.
            hold = f"test -e {gate} || ! touch {gate}"
            steps.append({"id": f"hold-{gate}", "run": hold})
            steps.append({"id": f"ship-{gate}", "run": SHIP % gate, **guard})
        steps += [TROUBLES[each] for each in self.troubles["end"]]
        steps += [{"id": "end", "gate": "end"}] * self.asks_at_end
        return json.dumps({"name": "main", "model": "sonnet", "steps": steps})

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
            elif self.answers.get("first") is False or self.unaccepted(gate):
                self.faults.append((gate, self.answers, self.unaccepted(gate)))
            elif (answer is False or self.has_gate[gate]) and answer != (
                self.before(gate),
                word,
            ):
                self.faults.append((gate, answer, self.before(gate), word))
        self.read = len(lines)

    @initialize(
        guarded=for_each_gate(st.booleans()),
        nesting=for_each_gate(st.sampled_from(list(NESTINGS))),
        troubles=st.dictionaries(
            st.sampled_from(list(TROUBLES)), st.sampled_from([*GATES, "end", "end"])
        ),
        asks_at_end=st.booleans(),
    )
    def start(self, guarded, nesting, troubles, asks_at_end):
        self.guarded, self.nesting, self.asks_at_end = guarded, nesting, asks_at_end
        self.troubles = {
            name: [each for each, at in troubles.items() if at == name]
            for name in (*GATES, "end")
        }
        self.run = OfflineRun(self.folder, self.text(), {}, {}, {})
        self.take_in_log()

    @rule(accept=st.booleans())
    def resume(self, accept):
        with suppress(UserError):
            self.run.resume(accept_changes=accept)
        self.take_in_log()

    @precondition(lambda self: self.run.prompts)
    @rule(approved=st.sampled_from([True, True, False]), accept=st.booleans())
    def answer(self, approved, accept):
        with suppress(UserError):
            planner = self.run.planner(accept)
            shown = [gate.token for gate in self.run.outcome.waiting]
            for gate in planner.waiting(self.run.journal()):
                if gate.token not in shown:
                    continue
                self.run.decide(approved, accept_changes=accept)
                if gate.id in GATES:
                    covered = self.before(gate.id), self.branch
                    self.answers[gate.id] = approved and covered
                if approved:
                    self.accepted |= {each for each in TROUBLES if each in gate.prompt}
        self.resume(accept)

    @precondition(lambda self: self.run.status != "completed")
    @rule()
    def go_on_as_far_as_it_will(self):
        for _ in range(6):
            if self.run.prompts:
                self.answer(True, True)
            elif self.run.status != "completed":
                self.resume(True)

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
            self.answers, self.accepted = {}, set()
        self.take_in_log()

    @rule()
    def switch_branch(self):
        self.branch = "b" if self.branch == "a" else "a"
        git(self.folder, "switch", "--orphan", self.branch)

    @invariant()
    def a_step_behind_a_gate_runs_only_on_a_yes_to_the_work_before_it(self):
        assert not self.faults

    @invariant()
    def exit_0_means_that_the_work_was_done(self):
        if self.run.status == "completed" and not self.run.problems:
            assert False not in self.answers.values()
            assert not self.unaccepted("end")


@pytest.fixture
def strict_reviewer(monkeypatch, short_ca_bundle):
    finding = {"severity": "fail", "summary": "It is wrong."}
    reply = json.dumps({"verdict": "FAIL", "summary": "No.", "findings": [finding]})
    with ModelServer(respond=lambda seen: reply) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        yield


def test_no_step_runs_without_its_yes_and_exit_0_hides_nothing(strict_reviewer):
    run_state_machine_as_test(
        seed(1)(Operator),
        settings=settings(
            max_examples=int(os.environ.get("SQUADRON_TEST_SEEDS", "15")),
            stateful_step_count=12,
            deadline=None,
            database=None,
            # Shrinking a sequence of real runs takes longer than reading it.
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
