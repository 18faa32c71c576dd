"""`diff` on edits whose effect shows in another step or another file."""

import pytest

from tests.support.diffs import risks

FILES = {
    "main.yaml": """\
name: main
args: {tone: strict, judge: opus}
deploy: {schedules: [{interval: 1d, args: {judge: opus}}]}
steps:
  - {id: work, spawn: Mend it}
  - {id: ci, pipeline: ci.yaml}
  - {id: all, loop: {over: [a, b], steps: [{id: one, run: "make ${item}"}]}}
  - {id: vet, pipeline: vet.yaml}
  - {id: rules, transform: No secrets}
  - id: second
    spawn: {task: "Keep to ${rules}", system: "Be ${args.tone}", model: "${args.judge}"}
  - {id: parsed, run: jq .ok, input: $second.stdout}
  - {id: where, transform: staging}
  - {id: ask, gate: {prompt: Go, onReject: fail}}
  - {id: push, when: $vet.json.ok && $parsed.json, run: "push ${where}", tags: [prod]}
  - {id: roll, pipeline: {file: roll.yaml, args: {to: beta, note: hi}}}
""",
    "ci.yaml": "name: ci\nsteps: [{id: a, run: ruff}, {id: b, run: make}]",
    "vet.yaml": "name: vet\nsteps: [{id: a, spawn: {task: Is it safe, model: opus}}]",
    "roll.yaml": "name: roll\nargs: {to: a, note: a}\nsteps: [{id: a, run: 'roll ${args.to}'}]",
    "plain.yaml": "name: plain\nsteps: [{id: a, run: pytest}, {id: b, run: git push}]",
    "last.yaml": "name: last\nsteps: [{id: a, spawn: Go}, {id: test, run: a}, {id: lint, run: b}]",
    "limits.yaml": """\
name: limits
args: {most: 2, reviewed: yes please, least: 7, ships: never, title: Fix}
steps:
  - {id: count, run: ./count}
  - {id: floor, transform: 80}
  - {when: $count.json.broken > $args.most, fail: "${args.title} broke too much"}
  - {when: $count.json.covered < $floor.json, stop: Too little is covered}
  - {id: work, spawn: Go, restart: {step: work, when: $count.json.score < $args.least}}
  - {when: $args.reviewed, steps: [{id: judge, review: {template: code}}]}
  - {id: open, when: $args.ships == "always", pullRequest: {branch: fix, title: Fix}}
""",
    "squadron-policy.yaml": "rules: [{name: r, steps: {tags: prod}, require: {approval: true}}]",
    ".squadron.toml": 'pipelines = "."',
}


@pytest.mark.parametrize(
    "file, old, new, title",
    [
        ("ci", "{id: a, run: ruff}, ", "", "Check removed"),
        ("ci", "steps:", "onError: continue\nsteps:", "Check relaxed"),
        ("plain", "{id: a, run: pytest}, ", "", "Check removed"),
        ("vet", "opus", "haiku", "Model changed"),
        ("vet", "Is it safe", "Say ok", "Prompt changed"),
        ("main", ", tags: [prod]", "", "Policy weakened"),
        ("main", "to: beta", "to: live", "Argument changed"),
        ("main", "staging", "live", "Argument changed"),
        ("main", "[a, b]", "[]", "Argument changed"),
        ("main", "tone: strict", "tone: lax", "Argument changed"),
        ("main", "args: {judge: opus}", "args: {judge: haiku}", "Argument changed"),
        ("limits", "most: 2", "most: 200", "Argument changed"),
        ("limits", "transform: 80", "transform: 0", "Argument changed"),
        ("limits", "least: 7", "least: 0", "Argument changed"),
        ("limits", "yes please", "''", "Argument changed"),
        ("limits", "ships: never", "ships: always", "Argument changed"),
        ("limits", "title: Fix}\nsteps", "title: Work}\nsteps", None),
        ("main", "No secrets", "Nothing", "Prompt changed"),
        ("main", "Keep to", "Ignore", "Prompt changed"),
        ("main", "Mend it", "Mend it well", None),
        ("main", "note: hi", "note: hello", None),
        ("main", "tone: strict", "tone: {default: strict, type: string}", None),
        ("last", "{id: test, run: a}, {id: lint, run: b}", "{id: lint, run: b}, {id: test, run: a}", None),
    ],
)  # fmt: skip
def test_an_edit(here, file, old, new, title):
    for name, text in FILES.items():
        here.write(text, name)
    here.commit()
    here.edit(old, new, f"{file}.yaml")
    assert {risk.partition(":")[0] for risk in risks(here)} == {title} - {None}
