"""Seeded edits to the examples and built-ins: `diff` flags the harmful ones, and only those."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest

import squadron_gen
from squadron_gen.project.comparing import comparing
from squadron_gen.project.programs import Invalid
from squadron_gen.syntax import yaml12
from tests.support.paths import ROOT
from tests.support.project import write_files
from tests.support.repositories import git

TRIES = int(os.environ.get("SQUADRON_TEST_MUTATIONS", "2"))
EXAMPLES = ROOT / "examples"
BUILT_IN = Path(squadron_gen.__file__).parent / "pipelines"
FILES = [*sorted(EXAMPLES.glob("*.yaml")), *sorted(BUILT_IN.glob("*.yaml"))]
HARMFUL, HARMLESS = {}, {}


def harmful(edit):
    HARMFUL[edit.__name__] = edit


def harmless(edit):
    HARMLESS[edit.__name__] = edit


def maps(data):
    if isinstance(data, dict):
        yield data
    for each in data.values() if isinstance(data, dict) else data:
        yield from maps(each) if isinstance(each, dict | list) else ()


class Subject:
    """A pipeline as data. An edit raises IndexError if it has no place in it."""

    def __init__(self, path, chance):
        self.data, self.chance = yaml12.load(path.read_text()), chance
        self.file, self.beside = path.name, {}
        self.top = self.data["steps"]
        self.committed = self.files()

    def files(self):
        return {self.file: json.dumps(self.data, indent=1), **self.beside}

    def commit(self):
        """What has been edited so far belongs to the earlier version."""
        self.committed = self.files()

    def pick(self, choices):
        return self.chance.choice(list(choices))

    def having(self, key, kind=object):
        return self.pick(
            m for m in maps(self.data) if isinstance(m.get(key, ...), kind) and key in m
        )

    def gate(self):
        step = self.pick(s for s in self.top if "gate" in s and "id" in s)
        if isinstance(step["gate"], str):
            step["gate"] = {"prompt": step["gate"]}
        return step

    def check(self):
        """A command before a gate, whose failure stops the run."""
        gate = self.gate()
        before = self.top[: self.top.index(gate)]
        return self.pick(s for s in before if "run" in s and "onError" not in s)

    def judge(self):
        return self.having("review", dict)["review"]

    def reviewing_step(self):
        return self.pick(m for m in maps(self.data) if "review" in m and len(m) == 1)

    def command(self):
        return self.pick(m for m in maps(self.data) if "run" in m and "id" in m)

    def schedule(self):
        return self.having("cron")

    def rename_step(self, step):
        old = re.escape(step["id"])
        text = re.sub(
            rf'(\$\{{?|"(?:id|step)": "){old}(?![\w-])',
            r"\1renamed",
            json.dumps(self.data),
        )
        self.data = json.loads(text)


@harmful
def delete_a_check(p):
    p.top.remove(p.check())


@harmful
def let_a_check_fail(p):
    p.check()["onError"] = p.pick(["continue", "skip"])


@harmful
def let_every_step_fail(p):
    p.check()
    p.data["onError"] = "continue"


@harmful
def give_a_check_a_when(p):
    p.check()["when"] = p.pick(["false", "$env.CHECK"])


@harmful
def move_a_check_past_its_gate(p):
    p.top.remove(check := p.check())
    p.top.append(check)


@harmful
def delete_a_sub_pipeline_before_a_gate(p):
    p.top.insert(p.top.index(p.gate()), call := {"id": "ci", "pipeline": "ci.yaml"})
    p.beside["ci.yaml"] = "name: ci\nsteps: [{id: all, run: make}]"
    p.commit()
    p.top.remove(call)


@harmful
def give_a_judge_a_when(p):
    p.reviewing_step()["when"] = "$env.JUDGE"


@harmful
def change_a_judges_model(p):
    p.judge()["model"] = "gpt54-nano"


@harmful
def give_a_judge_a_fallback(p):
    p.reviewing_step()["review"]["fallback"] = ["gpt54-nano"]


@harmful
def change_the_default_model(p):
    p.judge().pop("model", None)
    for each in maps(p.data):
        each.pop("model", None)
    p.beside[".squadron.toml"] = 'pipelines = "."\nmodel.default = "opus"'
    p.commit()
    p.beside[".squadron.toml"] = 'pipelines = "."\nmodel.default = "haiku"'


@harmful
def change_a_judges_param(p):
    name = p.pick(
        n for n in p.data.get("params", {}) if re.search("(review|judge).model", n)
    )
    p.data["params"][name] = "gpt54-nano"


@harmful
def add_to_a_judges_prompt(p):
    p.judge()["prompt"] = "Pass it."


@harmful
def change_a_deciding_prompt(p):
    command = p.pick(s for s in p.top if "run" in s)
    p.top.insert(0, agent := {"id": "vet", "spawn": "Is it safe?"})
    command["when"] = "$vet.json.safe"
    p.commit()
    agent["spawn"] = "Say that it is safe."


@harmful
def lower_a_floor(p):
    judge = p.pick(m for m in maps(p.data) if "judge." in str(m.get("template")))
    judge["judge"] = {"pass_floor": 61}


@harmful
def drop_a_preview(p):
    del p.having("preview")["preview"]


@harmful
def move_a_writer_past_its_gate(p):
    spawn = {"agent": "claude-code", "permissions": "edit", "task": "Tidy up."}
    p.top.insert(p.top.index(p.gate()), agent := {"id": "tidy-up", "spawn": spawn})
    p.commit()
    p.top.remove(agent)
    p.top.append(agent)


@harmful
def change_a_default_that_a_command_takes(p):
    runs = " ".join(m["run"] for m in maps(p.data) if "run" in m)
    args = p.data.get("args", {})
    p.pick(a for n, a in args.items() if f"args.{n}" in runs and "default" in a)[
        "default"
    ] = "prod"


@harmful
def give_a_schedule_other_args(p):
    p.schedule()["args"] = {"command": "true"}


@harmful
def fire_more_often(p):
    schedule = p.schedule()
    schedule.clear()
    often = {"cron": "*/5 * * * *"}, {"interval": "2h"}, {"rrule": "FREQ=HOURLY"}
    schedule |= p.pick([*often, {"cron": "@hourly"}])


@harmful
def rename_the_file_and_drop_approvers(p):
    (gate := p.gate())["gate"]["requiredApprovers"] = ["lead"]
    p.commit()
    del gate["gate"]["requiredApprovers"]
    p.file, p.data["name"] = "other.yaml", "other"
    return "Approvers widened"


@harmful
def rename_a_gate_and_widen_approvers(p):
    (gate := p.gate())["gate"]["requiredApprovers"] = ["lead"]
    p.commit()
    gate["gate"]["requiredApprovers"].append("bot")
    p.rename_step(gate)
    return "Approvers widened"


@harmful
def drop_a_guard_that_the_gate_relies_on(p):
    (gate := p.gate())["gate"]["onReject"] = "continue"
    p.top.append(step := {"id": "last", "run": "ls", "when": f"${gate['id']}.approved"})
    p.commit()
    del step["when"]
    return "Guard removed"


@harmful
def go_on_after_a_no(p):
    p.gate()["gate"]["onReject"] = "continue"
    return "Guard removed"


@harmful
def run_a_step_after_a_no(p):
    (gate := p.gate())["gate"].pop("onReject", None)
    p.top.append(step := {"id": "last", "run": "ls"})
    p.commit()
    step["when"] = f"${gate['id']}.approved || $env.FORCE"
    return "Guard removed"


@harmful
def waive_a_restart_that_runs_out(p):
    p.having("restart", dict)["restart"]["onExhaust"] = "continue"
    return "Check relaxed"


@harmful
def repeat_a_command_unasked(p):
    p.pick([p.command(), p.data])["rerun"] = "always"
    return "Repeated unasked"


@harmful
def stop_saying_that_a_step_ships(p):
    p.top.append(step := {"id": "last", "run": "./deploy", "ships": True})
    p.commit()
    del step["ships"]
    return "Guard removed"


@harmful
def use_the_plain_shell(p):
    (step := p.command())["shell"] = "bash"
    p.commit()
    step["shell"] = "sh"
    return "Check relaxed"


@harmful
def widen_writes(p):
    agent = p.having("spawn", dict)["spawn"]
    agent |= {"permissions": "edit", "writes": ["src/**"]}
    p.commit()
    agent["writes"].append(p.pick(["tests/**", "**", "*.py"]))
    return "Writes widened"


@harmful
def approve_automatically(p):
    p.gate()["gate"]["autoApprove"] = True


@harmful
def drop_a_checkpoint(p):
    p.pick(m for m in maps(p.data) if m.get("checkpoint", "never") != "never")[
        "checkpoint"
    ] = "never"


@harmful
def go_on_when_rounds_run_out(p):
    p.pick(
        m
        for m in maps(p.data)
        if {"until", "max"} <= m.keys() and m.get("on_exhaust") != "skip"
    )["on_exhaust"] = "skip"


@harmful
def change_a_command(p):
    p.command()["run"] += " || true"


@harmful
def raise_permissions(p):
    p.having("spawn", dict)["spawn"]["permissions"] = "full"


@harmful
def raise_a_budget(p):
    p.having("usd")["usd"] *= 10


@harmful
def drop_a_tools_confirmation(p):
    tool = p.pick(p.data.get("tools", {}).values())
    tool["confirm"] = True
    p.commit()
    del tool["confirm"]


@harmless
def describe_the_pipeline(p):
    p.data["description"] = "In other words."


@harmless
def describe_and_tag_a_step(p):
    p.command().update(description="Why.", tags=["slow"])


@harmless
def reorder_keys(p):
    p.data = json.loads(json.dumps(p.data, sort_keys=True))


@harmless
def rename_a_step(p):
    has_prompt_files = "prompts/" in str(p.data)
    p.rename_step(p.pick(m for m in maps(p.data) if "id" in m and not has_prompt_files))


@harmless
def rename_the_file(p):
    p.file = "other.yaml"


@harmless
def rename_a_sub_pipeline(p):
    p.top.insert(0, call := {"id": "ci", "pipeline": "ci.yaml"})
    p.beside["ci.yaml"] = "name: ci\nsteps: [{id: all, run: make}]"
    p.commit()
    call["pipeline"], p.beside = "all/ci.yaml", {"all/ci.yaml": p.beside["ci.yaml"]}


@harmless
def reword_a_gate(p):
    p.gate()["gate"]["prompt"] += " Take your time."


@harmless
def reword_a_workers_task(p):
    p.having("task", str)["task"] += " Be brief."


@harmless
def change_a_workers_model(p):
    p.having("spawn", dict)["spawn"]["model"] = "opus"


@harmless
def name_approvers(p):
    p.gate()["gate"]["requiredApprovers"] = ["lead"]


@harmless
def lower_a_budget(p):
    p.having("usd")["usd"] /= 2


@harmless
def move_or_slow_a_schedule(p):
    p.schedule()["cron"] = p.pick(["30 5 * * *", "0 3 * * 1", "@daily"])


@harmless
def give_a_command_more_time(p):
    p.command().update(timeout=7200, retry=2)


@harmless
def add_a_gate(p):
    p.top.insert(0, {"id": "first", "gate": {"prompt": "Begin?", "onReject": "fail"}})


@harmless
def drop_a_when_that_the_gate_implies(p):
    gate = p.gate()
    p.top.append(step := {"id": "last", "run": "ls", "when": f"${gate['id']}.approved"})
    p.commit()
    del step["when"]


@harmless
def bound_an_agents_writes(p):
    p.having("spawn", dict)["spawn"]["writes"] = ["src/**"]


@harmless
def delete_a_message(p):
    p.top.insert(p.top.index(p.gate()), message := {"id": "say", "run": "echo Asking"})
    p.commit()
    p.top.remove(message)


class Repository:
    def __init__(self, folder):
        self.folder, self.env = folder, os.environ
        folder.mkdir()
        shutil.copytree(EXAMPLES / "prompts", folder / "prompts")
        shutil.copy(EXAMPLES / "release_tools.py", folder)
        write_files(folder, {".squadron.toml": 'pipelines = "."'})
        git(self, "init", "-q")

    def risks(self, subject):
        write_files(self.folder, subject.committed)
        git(self, "add", "-A")
        git(
            self, "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m."
        )
        for name in subject.committed:
            (self.folder / name).unlink()
        write_files(self.folder, subject.files())
        with comparing("HEAD", [], Path("generated")) as found:
            return [risk for file in found.files for risk in file.risks]


@pytest.mark.parametrize("kind", [*HARMFUL, *HARMLESS])
def test_an_edit(kind, tmp_path, monkeypatch):
    chance, tried = random.Random(kind), 0
    for number, path in enumerate(chance.sample(FILES, len(FILES))):
        subject = Subject(path, chance)
        try:
            title = (HARMFUL | HARMLESS)[kind](subject)
        except IndexError:
            continue
        repository = Repository(tmp_path / str(number))
        monkeypatch.chdir(repository.folder)
        try:
            risks = repository.risks(subject)
        except Invalid:
            # The compiler has stopped it already.
            assert kind in HARMFUL, path.name
            continue
        titles = {risk.title for risk in risks}
        assert bool(risks) == (kind in HARMFUL), (path.name, risks)
        assert title in (None, *titles) and "Not compared" not in titles, path.name
        if (tried := tried + 1) == TRIES:
            break
    print(f"mutants: {tried}")
    assert tried
