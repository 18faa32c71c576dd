"""Pipelines that are far larger or deeper than they look."""

import json


def bomb():
    rows = [f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "meta:\n  a0: &a0 [x]\n" + "\n".join(rows)


def nested(levels):
    step = {"id": "leaf", "run": "echo"}
    for level in range(levels - 1):
        step = {"id": f"s{level}", "loop": {"over": 1, "steps": [step]}}
    return json.dumps({"name": "deep", "steps": [step]})
