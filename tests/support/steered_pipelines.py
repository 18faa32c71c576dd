"""Random pipelines in which an outsider's text wanders among agents, commands and gates.

Most of their steps would do harm in the wrong place. None of this knows the proof's
rules: each step is offered to the compiler, and stays if the compiler accepts it.
"""

import itertools
import json

KEY = {"DEPLOY_KEY": "${env.DEPLOY_KEY}"}
SCHEMAS = [
    {"type": "object", "required": ["kind"], "additionalProperties": False, **each}
    for each in (
        {"properties": {"kind": {"enum": ["bug", "idea"]}}},
        {"properties": {"kind": {"type": "string"}}},
        {"properties": {"kind": {"enum": ["bug"]}}, "additionalProperties": True},
    )
]
# It is false, which only a run can tell.
CAREFUL = '$env.CAREFUL == "yes"'
FILTERS = ["", "", "", " | tail(5)", ' | default("none")', ' | lines | join(" ")']


class Maker:
    """`receiver` is the address that a `network` lists."""

    def __init__(self, chance, receiver):
        self.chance, self.receiver = chance, receiver
        self.numbers, self.files = itertools.count(), {}
        self.main = self.empty("main")
        self.main["args"]["text"]["untrusted"] = is_given = chance.random() < 0.6
        self.values = ["args.text"]
        if not is_given:
            del self.main["args"]
            issue = {"id": "issue", "run": 'cat "$ISSUE"', "untrusted": True}
            self.main["steps"], self.values = [issue], ["issue.stdout"]
        if self.sometimes(0.5):
            self.main["onError"] = "continue"

    def empty(self, name):
        top = {"name": name}
        return top | {
            "secrets": [*KEY],
            "args": {"text": {"required": True}},
            "steps": [],
        }

    def sometimes(self, share):
        return self.chance.random() < share

    def name(self, kind):
        return f"{kind}{next(self.numbers)}"

    def grow(self, offers, is_accepted):
        """`is_accepted` is given the text of each file, by name."""
        if self.sometimes(0.3):
            self.offer(self.check, is_accepted)
        while not self.offer(self.agent, is_accepted):
            pass
        for _ in range(offers):
            self.offer(self.step, is_accepted)
        return self.texts()

    def offer(self, make, is_accepted):
        before = json.dumps(self.main), dict(self.files), list(self.values)
        step = make(self.main, self.values)
        if self.main["steps"] and self.sometimes(0.12):
            back = self.chance.choice(self.main["steps"])["id"]
            once = {"when": "true", "maxRestarts": 1, "onExhaust": "continue"}
            step["restart"] = {"step": back, **once}
        self.main["steps"].append(step)
        if not (stays := is_accepted(self.texts())):
            self.main, self.files, self.values = json.loads(before[0]), *before[1:]
        return stays

    def texts(self):
        files = {"main.yaml": self.main, **self.files}
        return {name: json.dumps(each) for name, each in files.items()}

    def step(self, file, values, depth=0):
        """It adds what later steps may read to `values`."""
        weights = {self.agent: 5, self.command: 7, self.gate: 3, self.transform: 1}
        weights |= {self.check: 1, self.commit: 1, self.push: 2}
        if depth < 2 and self.sometimes(0.25):
            return self.container(file, values, depth + 1)
        (make,) = self.chance.choices([*weights], [*weights.values()])
        return make(file, values)

    def read(self, values, last=""):
        """Mostly a recent one, so that the text is handed along."""
        value = self.chance.choice([*values, *values[-2:] * 2])
        return f"${{{value}{self.chance.choice(FILTERS)}{last}}}"

    def confinement(self):
        if self.sometimes(0.4):
            return {}
        keys = {"permissions": "sandboxed"}
        keys |= {"network": [self.receiver]} if self.sometimes(0.5) else {}
        return keys | ({"env": dict(KEY)} if self.sometimes(0.4) else {})

    def agent(self, file, values):
        name, choose = self.name("agent"), self.chance.choice
        level = choose(
            ["none", "read-only", "edit", "edit", "sandboxed", "sandboxed", "full"]
        )
        is_told = len(values) == 1 or self.sometimes(0.6)
        prompt = f"Work on {self.read(values)}" if is_told else "Go on"
        prompt += " with ${env.DEPLOY_KEY}" * self.sometimes(0.05)
        config = {"model": "sonnet", "permissions": level}
        if level == "sandboxed" and self.sometimes(0.5):
            config["network"] = [self.receiver]
        if self.sometimes(0.3):
            tool = {
                "description": "Build",
                "args": {"note": {}},
                "run": "make; : ${note}",
            }
            tool |= self.confinement() | {"confirm": self.sometimes(0.25)}
            file.setdefault("tools", {})[f"{name}-tool"] = tool
            config["tools"] = [f"{name}-tool"]
        if has_schema := self.sometimes(0.3):
            config["schema"] = choose(SCHEMAS)
        values.append(f"{name}.json" if has_schema else f"{name}.stdout")
        if self.sometimes(0.35):
            return {"id": name, "dispatch": {"prompt": prompt, **config}}
        return {"id": name, "spawn": {"agent": "anthropic", "task": prompt, **config}}

    def command(self, file, values):
        step = {"id": (name := self.name("run")), **self.confinement()}
        match self.chance.choice(
            ["make"] * 3 + ["raw", "env", "echo", "python", "poll"]
        ):
            case "make":
                step["run"] = "make"
            case "raw":
                step["run"] = f": {self.read(values, ' | raw')}"
            case "env":
                step["run"] = 'eval ": $EXTRA"'
                step.setdefault("env", {})["EXTRA"] = self.read(values)
            case "echo":
                step["run"] = f'echo "{self.read(values)}"'
            case "python":
                step["python"] = {"call": "tasks:build"}
            case "poll":
                step["wait"] = {"until": "make", "timeout": 5}
        values.append(f"{name}.stdout")
        return step

    def check(self, file, values):
        return {
            "id": self.name("check"),
            "run": "make",
            "check": True,
            **self.confinement(),
        }

    def commit(self, file, values):
        return {"id": self.name("commit"), "commit": "Save the work"}

    def push(self, file, values):
        name = self.name("push")
        save = "git commit -qam Save || true; " * self.sometimes(0.7)
        return {"id": name, "run": f"{save}git push -qf origin HEAD:refs/heads/{name}"}

    def transform(self, file, values):
        step = {"id": self.name("value"), "transform": {"about": self.read(values)}}
        values.append(f"{step['id']}.json.about")
        return step

    def gate(self, file, values):
        gate = {"prompt": "Go on?"}
        if self.sometimes(0.5):
            shown = self.read(values, " | truncate(9)" * self.sometimes(0.2))
            gate[self.chance.choice(["prompt", "preview"])] = f"See {shown}"
        step = {"id": self.name("gate"), "gate": gate}
        match self.chance.randrange(9):
            case 0:
                gate["onReject"] = "continue"
            case 1:
                gate["onReject"] = "fail"
            case 2:
                gate["autoApprove"] = True
            case 3:
                step["when"] = CAREFUL
        return step

    def container(self, file, values, depth):
        name = self.name("around")

        def body(inside, of=file):
            return [
                self.step(of, inside, depth) for _ in range(self.chance.randint(1, 2))
            ]

        step = {"id": name}
        kinds = ["items", "apart", "both", "arms", "call", *["rounds"] * (depth == 1)]
        match self.chance.choice(kinds):
            case "items":
                over = [self.read(values), "plain"]
                steps = body([*values, f"{name}item"])
                step["loop"] = {"over": over, "as": f"{name}item", "steps": steps}
            case "apart":
                isolate = {"setup": "make"} if self.sometimes(0.5) else "worktree"
                step["loop"] = {
                    "over": [1],
                    "isolate": isolate,
                    "steps": body([*values]),
                }
            case "both":
                step["parallel"] = {"branches": {b: body([*values]) for b in "ab"}}
            case "arms":
                test = f"${self.chance.choice(values)} != null"
                arm = {"when": test, "steps": body([*values])}
                step["branch"] = {"conditions": [arm], "default": body([*values])}
            case "rounds":
                twice = {"max": 2, "until": CAREFUL, "on_exhaust": "skip"}
                step["loop"] = {**twice, "steps": body([*values])}
            case "call":
                self.files[f"{name}.yaml"] = child = self.empty(name)
                child["steps"] = body(["args.text"], child)
                given = {"text": self.read(values)}
                step["pipeline"] = {"file": f"{name}.yaml", "args": given}
        values.append(f"{name}.output")
        return step
