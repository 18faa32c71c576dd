"""Whenever the policy check accepts a pipeline, no run of it breaks the rule."""

import json
import os
import random
from pathlib import Path

import pytest

from squadron_gen.analysis.policy.enforcement import check_policy
from squadron_gen.project.programs import Invalid, Program
from squadron_gen.runtime.values.result import COMPLETED, FAILED, Result
from squadron_gen.syntax.diagnostics import Report
from squadron_gen.testing.case_runner import CaseRunner
from squadron_gen.testing.cases import Case

BATCHES = int(os.environ.get("SQUADRON_TEST_POLICY_BATCHES", "2"))
SEEDS, RUNS = 100, 25
RULES = {"approved": {"approval": True}, "tested": {"after": {"run": "pytest"}}}


class Maker:
    """Gates and tests, with pushes that are guarded well, badly or not at all."""

    def __init__(self, seed):
        self.chance, self.count, self.files = random.Random(seed), 0, {}
        self.has_push = False

    def sometimes(self, share):
        return self.chance.random() < share

    def pipeline(self, depth=0):
        earlier = []
        made = {"name": "p", "args": {"a": False, "b": False}}
        made["steps"] = self.steps(depth, earlier, is_last=not depth)
        if self.sometimes(0.1):
            made["onError"] = self.chance.choice(["skip", "continue"])
        if self.sometimes(0.25):
            made["finally"] = self.steps(2, earlier)
            if self.sometimes(0.5):
                made["finally"][0]["when"] = '$run.status == "completed"'
        return made

    def condition(self, earlier, depth=0):
        pick = self.chance.choice
        if depth < 2 and self.sometimes(0.35):
            left, right = (self.condition(earlier, depth + 1) for _ in "lr")
            return pick([f"({left} && {right})", f"({left} || {right})", f"!({left})"])
        if not earlier or self.sometimes(0.2):
            return pick(["$args.a", "$args.b"])
        name = pick(earlier[-4:])
        own = [f"${name}.approved"] * 4 if "gate" in name else []
        own += [f"${name}.exitCode == 0"] * 2 if "test" in name else []
        statuses = '== "completed"', '== "completed"', '!= "failed"', '== "failed"'
        return pick([*own, f"${name}.skipped", f"${name}.status {pick(statuses)}"])

    def steps(self, depth, earlier, is_last=False):
        pick, made = self.chance.choice, []
        kinds = ["gate", "gate", "test", "test", "work", "push"]
        kinds += ["parallel", "each", "branch", "rounds", "call"] * (depth < 2)
        chosen = [pick(kinds) for _ in range(self.chance.randint(1, 3))]
        for kind in chosen + ["push"] * is_last:
            self.count += 1
            name, before = f"{kind}{self.count}", list(earlier)
            step = {"id": name, **self.action(kind, name, depth, earlier)}
            if self.sometimes(0.7 if kind == "push" else 0.2):
                step["when"] = self.condition(before)
            if self.sometimes(0.2):
                step["onError"] = pick(["skip", "continue"])
            if kind not in ("gate", "push") and self.sometimes(0.1):
                step["retry"] = 2
            earlier.append(name)
            made.append(step)
            if self.sometimes(0.2):
                step["restart"] = {
                    "step": pick(made)["id"],
                    "when": self.condition(earlier),
                    "maxRestarts": 1,
                    "onExhaust": pick(["fail", "continue", None]),
                }
        return made

    def action(self, kind, name, depth, earlier):
        pick = self.chance.choice

        before = list(earlier)

        def body():
            """A list cannot read its siblings, and nothing reads into a loop."""
            seen = list(before)
            made = self.steps(depth + 1, seen)
            earlier.extend(seen[len(before) :] if kind != "each" else [])
            return made

        match kind:
            case "gate":
                on_reject = pick(["stop", "stop", "stop", "fail", "continue"])
                return {"gate": {"prompt": "Go?", "onReject": on_reject}}
            case "test":
                return {"run": "pytest", "check": True}
            case "work" | "push":
                return {"run": {"work": "make", "push": "git push"}[kind]}
            case "parallel":
                branches = {"x": body(), "y": body()}
                return {
                    "parallel": {"branches": branches, "failFast": self.sometimes(0.6)}
                }
            case "each":
                return {"loop": {"over": pick([[], [1, 2]]), "steps": body()}}
            case "branch":
                arm = {"when": self.condition(earlier), "steps": body()}
                return {
                    "branch": {
                        "conditions": [arm],
                        "default": body() if self.sometimes(0.6) else [],
                    }
                }
            case "rounds":
                steps = self.steps(2, earlier)
                until = pick(["action.success", self.condition(earlier)])
                ending = pick(["fail", "fail", "skip"])
                return {
                    "loop": {
                        "max": 2,
                        "until": until,
                        "on_exhaust": ending,
                        "steps": steps,
                    }
                }
        gates = [f"${each}.approved" for each in earlier if "gate" in each]
        self.files[f"{name}.json"] = self.pipeline(depth + 1)
        return {
            "pipeline": {"file": f"{name}.json", "args": {"a": pick([True, *gates])}}
        }


class RandomRun(CaseRunner):
    """Any step may fail, and any gate be rejected."""

    def __init__(self, program, chance):
        args = {name: chance.random() < 0.5 for name in "ab"}
        super().__init__(program, Case("random", "sandbox", args, {}, {}))
        self.chance, self.luck = chance, chance.choice([0.2, 0.5, 0.9])
        self.met, self.pushes = set(), []

    def answer(self, action, context, given, mock):
        if given["command"] == "git push":
            self.pushes.append(set(self.met))
        if self.chance.random() > (self.luck if given["command"] == "pytest" else 0.85):
            return Result(FAILED, error="failed", exit_code=1)
        self.met |= {"tested"} if given["command"] == "pytest" else set()
        return Result(COMPLETED, "", "", "", 0)

    def decision(self, gate):
        approved = self.chance.random() < self.luck
        # A yes to ship over an open problem is none that the policy may count on.
        is_written = gate.id.startswith("gate")
        self.met |= {"approved"} if approved and is_written else set()
        return {"approved": approved, "by": None, "at": 0}


@pytest.mark.parametrize("batch", range(BATCHES))
def test_an_accepted_pipeline_never_pushes_early(batch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rules = [
        {"name": n, "steps": {"run": "git push"}, "require": r}
        for n, r in RULES.items()
    ]
    Path("squadron-policy.yaml").write_text(json.dumps({"rules": rules}))
    guarded = 0
    for seed in range(batch * SEEDS, (batch + 1) * SEEDS):
        maker = Maker(seed)
        main = maker.pipeline()
        for name, data in {**maker.files, "main.json": main}.items():
            Path(name).write_text(json.dumps(data))
        try:
            program = Program(Path("main.json"))
        except Invalid as error:
            pytest.fail(f"seed {seed}: {error}")
        check_policy(program.pipeline, report := Report())
        said = " ".join(found.message for found in report.sorted())
        proved = {name for name in RULES if f'policy "{name}"' not in said}
        pushes = []
        for _ in range(RUNS if proved else 0):
            (run := RandomRun(program, maker.chance)).run()
            pushes += run.pushes
        assert all(proved <= met for met in pushes), f"seed {seed}"
        guarded += bool(pushes)
    print(f"accepted and pushed: {guarded}")
    assert guarded >= 5
