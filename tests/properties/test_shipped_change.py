"""Whoever edits the files, and whenever, the change that ships is one that every check
before it passed on, and that the last yes was shown. With no edit, nobody is asked twice.

SQUADRON_TEST_SEEDS sets the number of sequences, and SQUADRON_TEST_FIRST_SEED the first.
"""

import itertools
import json
import os
import random
import re
import shutil
from collections import Counter

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.runtime.approvals.gate import Answer, decide
from tests.support.compiled_once import CompiledOnce
from tests.support.hosts import IDENTITY, git
from tests.support.model_server import ModelServer, rewrite

FIRST = int(os.environ.get("SQUADRON_TEST_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("SQUADRON_TEST_SEEDS", "12")))
# Each step notes the code as it sees it, in a log outside the repository.
NOTE = 'echo %s $(grep -H . *.py) >> "$LOG"'
MOST_PASSES, CONFLICT = 40, "worktree conflict"


class Maker:
    """A pipeline of agents, checks and gates, with a push or two."""

    def __init__(self, chance, has_agents):
        self.chance, self.has_agents = chance, has_agents
        self.numbers, self.files = itertools.count(), {}
        self.checks, self.has_worktrees = [], False
        # By push, the checks that come before it.
        self.pushes = {}

    def name(self, kind):
        return f"{kind}{next(self.numbers)}"

    def pipeline(self):
        kinds = [self.check, self.gate, self.gate, self.hold, self.side_by_side]
        kinds += [self.agent, self.agent, self.worktree] * self.has_agents
        chosen = self.chance.choices(kinds, k=self.chance.randint(1, 4))
        for kind in (self.check, self.push)[: self.chance.choice([1, 1, 2])]:
            chosen.insert(self.chance.randint(0, len(chosen)), kind)
        steps = [self.nested(make()) for make in (*chosen, self.push)]
        return {"name": "main", "agent": "anthropic", "model": "sonnet", "steps": steps}

    def nested(self, step):
        name = self.name("around")
        match self.chance.choice([*range(3), *[None] * 6]):
            case 0:
                arm = {"when": "true", "steps": [step]}
                return {"id": name, "branch": {"conditions": [arm]}}
            case 1:
                self.files[f"{name}.yaml"] = {"name": name, "steps": [step]}
                return {"id": name, "pipeline": f"{name}.yaml"}
            case 2:
                return {"id": name, "loop": {"over": [1], "steps": [step]}}
        return step

    def check(self):
        self.checks.append(name := self.name("check"))
        script = ["if grep -q bug *.py; then exit 1; fi", NOTE % name]
        script += [f"echo $$ > {name}.xml"] * self.chance.randint(0, 1)
        return {"id": name, "run": "\n".join(script), "check": True}

    def gate(self):
        name = self.name("gate")
        return {"id": name, "gate": name}

    def agent(self, file=None):
        name = self.name("agent")
        file = file or self.chance.choice(["app.py", f"{name}.py", "DEVLOG.md"])
        task = f"Edit <{file}>"
        return {
            "id": name,
            "spawn": {"agent": "anthropic", "model": "sonnet", "task": task},
        }

    def hold(self):
        """It fails once, so that a person can edit between any two steps."""
        name = self.name("hold")
        return {"id": name, "run": f'test -e "$LOG.{name}" || ! touch "$LOG.{name}"'}

    def side_by_side(self):
        other = self.chance.choice([self.gate, *[self.agent] * self.has_agents])
        branches = {"a": [self.gate()], "b": [other()]}
        return {"id": self.name("both"), "parallel": {"branches": branches}}

    def worktree(self):
        self.has_worktrees = True
        steps = [self.agent(f"{self.name('new')}.py"), self.check()]
        loop = {"over": [1], "isolate": "worktree", "steps": steps}
        return {"id": self.name("apart"), "loop": loop}

    def push(self):
        self.pushes[name := self.name("push")] = list(self.checks)
        # Git does nothing here, but makes this a step that ships.
        return {"id": name, "run": f"{NOTE % name}; true || git push"}


class Sequence:
    """The model is kept from the steps' own log and from what gates show."""

    def __init__(self, seed, folder, agents):
        self.chance = chance = random.Random(seed)
        self.folder, self.agents, self.seen = folder, agents, Counter()
        self.is_quiet = chance.random() < 0.25
        self.maker = Maker(
            chance, has_agents=not self.is_quiet or chance.random() < 0.5
        )
        self.text = json.dumps(self.maker.pipeline())
        agents.chance, agents.may_break = random.Random(seed), not self.is_quiet
        self.history, self.read, self.versions = [], 0, itertools.count()
        # By check, the code that it last passed on. And the code shown to the last yes.
        self.passed, self.approved = {}, None
        # By address, each gate's last token, and the edits made before its pass began.
        self.asked, self.edits_at_pass, self.own_edits = {}, 0, 0

    @property
    def edits(self):
        return self.own_edits + self.agents.edits

    def play(self):
        for name, child in self.maker.files.items():
            (self.folder / name).write_text(json.dumps(child))
        (self.folder / "main.yaml").write_text(self.text)
        if self.maker.has_worktrees:
            self.commit()
        elif self.chance.random() < 0.5:
            self.write("lib.py", "dirty")
            self.write("scratch.py", "untracked")
        self.edits_at_pass = self.edits
        self.run = CompiledOnce(self.folder, self.text, {}, {}, {})
        for number in range(MOST_PASSES):
            self.observe()
            # The operator resolves no conflict between their edit and a worktree's.
            has_conflict = any(g.id == CONFLICT for g in self.run.outcome.waiting)
            if self.run.status == "completed" or has_conflict:
                return
            self.operate(may_edit=number < 5 and not self.is_quiet)
            self.edits_at_pass = self.edits
            self.run.resume()
        raise AssertionError("the run never ends")

    def write(self, name, text):
        self.history.append(f"edit {name}: {text}")
        self.own_edits += 1
        (self.folder / name).write_text(f"{text}\n")

    def operate(self, may_edit):
        """An edit may come before an answer, or between it and the pass that uses it."""
        gates = list(self.run.outcome.waiting)
        moves = [self.edit] * self.chance.choice([0, 1, 1, 2]) * may_edit
        answered = self.chance.sample(
            gates, self.chance.randint(bool(gates), len(gates))
        )
        moves += [lambda gate=gate: self.answer(gate, may_edit) for gate in answered]
        self.chance.shuffle(moves)
        if "passed earlier" in self.run.json.get("error", ""):
            self.seen["failed again"] += 1
        if self.run.status == "failed" and not (
            may_edit and self.chance.random() < 0.2
        ):
            self.fix_bugs()
        if "clean working tree" in self.run.json.get("error", ""):
            self.commit()
        for move in moves:
            move()

    def fix_bugs(self):
        worktrees = git(self.folder, "worktree", "list", "--porcelain").splitlines()
        for line in (each for each in worktrees if each.startswith("worktree ")):
            for file in (self.folder / line.removeprefix("worktree ")).glob("*.py"):
                if "bug" in file.read_text():
                    self.write(file, f"fixed{next(self.versions)}")

    def edit(self):
        name = self.chance.choice(["app.py", "lib.py", "mine.py", "DEVLOG.md"])
        match self.chance.choice(["new", "new", "new", "bug", "undo", "remove"]):
            case "remove" if name != "app.py":
                self.write(name, "gone")
                (self.folder / name).unlink()
            case "undo":
                self.write(name, "start")
            case word:
                self.write(name, f"{word}{next(self.versions)}")
        if self.maker.has_worktrees or self.chance.random() < 0.15:
            self.commit()

    def commit(self):
        git(self.folder, "add", "-A")
        git(self.folder, "commit", "--allow-empty", "-m", "Edit")

    def answer(self, gate, may_reject):
        approved = not may_reject or self.chance.random() < 0.95
        self.history.append(f"{'yes' if approved else 'no'} at {gate.address}")
        (shown,) = (
            g for g in self.run.json["waiting"] if g["shortId"] == gate.short_id
        )
        assert decide(self.run.journal(), gate, Answer(approved, None, {}), None)
        if approved:
            tree = shown["changes"]["tree"]
            lines = git(self.folder, "grep", ".", tree, "--", "*.py").split()
            code = sorted(line.removeprefix(f"{tree}:") for line in lines)
            self.approved = self.approved or {}
            self.approved[gate.address] = code
            self.last_yes = gate.address
        else:
            self.asked.pop(gate.address)

    def observe(self):
        lines = self.run.lines("../log")
        for name, *code in map(str.split, lines[self.read :]):
            self.history.append(f"{name} on {code}")
            if name.startswith("check"):
                self.take_check(name, sorted(code))
            else:
                self.take_push(name, sorted(code))
        self.read = len(lines)
        for gate in self.run.outcome.waiting:
            self.take_question(gate)
        self.history.append(f"{self.run.status} {self.run.json.get('error', '')}")

    def take_check(self, name, code):
        if name in self.passed:
            self.seen["checked again"] += 1
            assert self.maker.has_agents or not self.is_quiet, "checked with no edit"
        self.passed[name] = code

    def take_push(self, name, code):
        self.seen["shipped"] += 1
        for check in self.maker.pushes[name]:
            assert self.passed.get(check) == code, f"{check} has not passed on it"
        if self.approved:
            self.seen["shipped on a yes"] += 1
            assert code in self.last_shown(), "the last yes was shown something else"

    def last_shown(self):
        """Of gates side by side, either may be the last."""
        around, _, _ = self.last_yes.rpartition("/")
        parallel = around.removesuffix("/a").removesuffix("/b")
        addresses = [self.last_yes]
        if parallel != around:
            addresses = [a for a in self.approved if a.startswith(f"{parallel}/")]
        return [self.approved[address] for address in addresses]

    def take_question(self, gate):
        token, edits = self.asked.get(gate.address, (None, None))
        if token == gate.token:
            return
        self.history.append(f"asked at {gate.address}")
        if token:
            self.seen["asked again"] += 1
            assert self.edits > edits, "asked twice with no edit"
        if gate.id.startswith("push"):
            self.seen["asked before shipping"] += 1
            assert self.approved, "asked before shipping, with no yes to add to"
            assert self.maker.has_agents or not self.is_quiet, "asked with no edit"
        self.asked[gate.address] = gate.token, self.edits_at_pass


class Agents:
    """Each writes the file that its task names, and now and then a bug."""

    def __init__(self):
        self.edits, self.chance, self.may_break = 0, None, False

    def __call__(self, seen):
        if len(seen.messages) > 1:
            return "Done."
        self.edits += 1
        word = "bug" if self.may_break and self.chance.random() < 0.15 else "work"
        return rewrite(re.search("Edit <(.+?)>", seen.text)[1], f"{word}{self.edits}\n")


@pytest.fixture
def agents(monkeypatch, short_ca_bundle):
    with ModelServer(respond=(scripted := Agents())) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        scripted.server = server
        yield scripted


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "first").mkdir()
    git(folder, "init", "--template=", "--initial-branch=main")
    for setting in (*IDENTITY[1::2], "maintenance.auto=false"):
        git(folder, "config", *setting.split("="))
    for name in "app.py", "lib.py":
        (folder / name).write_text("start\n")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Start")
    return folder


def test_what_ships_is_what_was_checked_and_approved(
    agents, repository, tmp_path, monkeypatch
):
    seen, failed = Counter(), []
    for seed in SEEDS:
        folder = shutil.copytree(repository, tmp_path / str(seed) / "project")
        monkeypatch.setenv("LOG", str(folder.parent / "log"))
        sequence = Sequence(seed, folder, agents)
        try:
            sequence.play()
        except (AssertionError, UserError) as error:
            failed.append(seed)
            print(f"seed {seed}: {error}", sequence.text, *sequence.history, sep="\n")
        seen += sequence.seen
        agents.server.requests.clear()
        shutil.rmtree(folder.parent)
    print(dict(seen), flush=True)
    assert not failed
    # One sequence alone, as when a failure is repeated, need not have all of these.
    wanted = {"shipped on a yes", "checked again", "asked again"}
    assert seen.keys() >= wanted or len(SEEDS) == 1
