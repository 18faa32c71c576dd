"""Steps to hold to a policy, and what `validate` says of them."""

import json

POLICY = "squadron-policy.yaml"
GATE, STOP = "{id: ask, gate: Go}", "{id: ask, gate: {prompt: Go, onReject: fail}}"
ASK = STOP.replace("fail", "continue")
PUSH, TEST = "{id: push, run: git push}", "{id: test, run: pytest, check: true}"
FIX = "{id: fix, spawn: Mend}"


def own(step, keys):
    return f"{step[:-1]}, {keys}}}"


def push(when):
    return own(PUSH, f"when: '{when}'")


def violations(here, rule, *steps, top=""):
    here.write(f"rules: [{rule}]", POLICY)
    here.write(f"name: main\n{top}\nsteps: [{', '.join(steps)}]")
    here.write(f"name: kid\nsteps: [{PUSH}]", "pushes.yaml")
    here.write(f"name: kid\nsteps: [{STOP}]", "stops.yaml")
    here.write(f"name: kid\nsteps: [{ASK}]", "asks.yaml")
    here.write(f"name: kid\nsteps: [{GATE}]", "gate.yaml")
    here.write(
        f"name: kid\nargs: {{ok: false}}\nsteps: [{push('$args.ok')}]", "ok.yaml"
    )
    return errors(here, "main.yaml")


def errors(here, *files):
    done = here.sq("validate", *files, "--format", "json", code=None)
    found = [d["message"] for d in json.loads(done.stdout) if d["severity"] == "error"]
    assert done.code == bool(found)
    return [message.removeprefix('policy "r": ') for message in found]


def both(*branches, more=""):
    named = ", ".join(f"b{n}: [{each}]" for n, each in enumerate(branches))
    return f"{{id: both, parallel: {{branches: {{{named}}}{more}}}}}"
