"""Random valid pipelines, from a seed."""

import random
import re

WORDS = ["pass", "class", "run", "a-b", "a_b", "größe", "2fa", "text", "build", "l"]
TEXTS = [
    "plain",
    "it's",
    'say "hi"',
    "back\\slash",
    "two\nlines",
    '"""',
    "$${x}",
    "{x}",
    "é",
]
ARGS = {
    "n": 2,
    "word": {"type": "string", "default": "w"},
    "list": [1, "b"],
    "none": {},
}


class Maker:
    """With `gates`, an approval stands wherever a plain step would without."""

    def __init__(self, seed, *, gates=False):
        self.chance, self.gates = random.Random(seed), gates
        self.count, self.files = 0, {}

    def pipeline(self, depth=0):
        pick = self.chance.choice
        steps = self.steps(depth, [], False)
        return {
            "name": pick(WORDS),
            "description": pick(TEXTS),
            "args": ARGS,
            "steps": steps,
        }

    def reference(self, earlier, in_loop):
        known = [f"args.{name}" for name in ARGS] + ["args.list.1"]
        known += ["item", "index"] * in_loop
        known += [
            f"{name}.{field}"
            for name in earlier
            for field in ("json", "status", "json.0")
        ]
        return self.chance.choice(known)

    def condition(self, earlier, in_loop, depth=0):
        pick = self.chance.choice

        def inner():
            return self.condition(earlier, in_loop, depth + 1)

        def operand():
            path = self.reference(earlier, in_loop)
            return pick(
                [f"${path}", f"${path}", f"${{{path}}}", "1", "true", "null", '"w"']
            )

        kind = self.chance.randrange(5 if depth < 2 else 2)
        if kind == 0:
            return operand()
        if kind == 1:
            test = f"{operand()} {pick(['==', '!=', '<', '>='])} {operand()}"
            # To compare a status with what it can never be is an error.
            return re.sub(r'(\.status [=!]=) (1|true|"w")', r"\1 failed", test)
        return (
            f"!({inner()})"
            if kind == 2
            else f"{inner()} {pick(['&&', '||'])} {inner()}"
        )

    def steps(self, depth, earlier, in_loop):
        made, earlier = [], list(earlier)
        for _ in range(self.chance.randint(1, 4 - min(depth, 2))):
            self.count += 1
            name = f"{self.chance.choice(WORDS)}-{self.count}"
            step = {"id": name, **self.action(name, depth, earlier, in_loop)}
            if self.chance.random() < 0.25:
                step["when"] = self.condition(earlier, in_loop)
            if self.chance.random() < 0.2:
                step["description"] = self.chance.choice(TEXTS)
            made.append(step)
            if self.chance.random() < 0.25:
                when = self.condition(earlier, in_loop)
                step["restart"] = {
                    "step": self.chance.choice(made)["id"],
                    "when": when,
                    "maxRestarts": 1,
                }
            if "pause" not in step.get("tags", ()):
                earlier.append(name)
        return made

    def action(self, name, depth, earlier, in_loop):
        pick, path = self.chance.choice, self.reference(earlier, in_loop)
        # Mostly with a default, so that few runs end early at a missing value.
        value = f"${{{path}{pick(['', *[' | default(0)'] * 4])}}}"

        def body(in_loop=in_loop):
            return self.steps(depth + 1, earlier, in_loop)

        kinds = ["run", "run", "fail", "transform", "pause", "pause"]
        match pick(kinds + ["parallel", "loop", "branch", "pipeline"] * (depth < 2)):
            case "run":
                return {"run": f"echo {name} >> log; echo {value}"}
            case "fail":
                return {
                    "run": f"echo {name} >> log; exit 1",
                    "onError": pick(["skip", "continue"]),
                }
            case "transform":
                return {"transform": pick([f"{pick(TEXTS)} {value}", f"[{value}]"])}
            case "pause":
                return {
                    "tags": ["pause"],
                    "gate": {"prompt": value, "autoApprove": not self.gates},
                }
            case "parallel":
                return {
                    "parallel": {"branches": {pick(WORDS): body(), "other": body()}}
                }
            case "loop":
                return {
                    "loop": {
                        "over": "$args.list",
                        "maxConcurrent": pick([1, 2]),
                        "steps": body(True),
                    }
                }
            case "branch":
                arm = {"when": self.condition(earlier, in_loop), "steps": body()}
                return {"branch": {"conditions": [arm], "default": pick([[], body()])}}
        self.files[f"{name}.json"] = self.pipeline(depth + 1)
        return {"pipeline": {"file": f"{name}.json", "args": {"none": value}}}
