"""The budgets of steps and containers. Each scripted reply costs 120 tokens."""

import pytest

from tests.support.model_server import call

HEAD = "name: main\nagent: anthropic\npermissions: read-only\n"
TWO = "[{id: a, spawn: ASK}, {id: b, spawn: ASK}]"
CAP = "id: box, budget: {tokens: 100}"
SPENT = 'The budget of "box" is spent: $'


@pytest.fixture
def start(offline, model):
    def start(text):
        texts = HEAD + text, f"{HEAD}steps: {TWO}"
        main, child = (t.replace("ASK", "{task: Go, model: sonnet}") for t in texts)
        return offline(main, files={"child.yaml": child})

    model.respond = lambda seen: "Done."
    return start


@pytest.mark.parametrize(
    "container",
    [
        f"branch: {{conditions: [{{when: 'true', steps: {TWO}}}]}}",
        f"parallel: {{branches: {{only: {TWO}}}}}",
        "loop: {over: 2, steps: [{id: a, spawn: ASK}]}",
        f"loop: {{max: 1, steps: {TWO}}}",
        "pipeline: {file: child.yaml}",
    ],
)
def test_a_container_counts_only_its_own_steps(start, model, container):
    steps = (
        f"[{{id: boxer, spawn: ASK}}, {{{CAP}, {container}}}, {{id: z, spawn: ASK}}]"
    )
    run = start(f"steps: {steps}")
    (prompt,) = run.resume().prompts
    assert prompt.startswith(SPENT) and "120 tokens so far" in prompt
    assert len(model.requests) == 2
    assert (run.answer().status, len(model.requests)) == ("completed", 4)


def test_a_step_waits_in_its_middle_and_is_granted_as_much_again(start, model):
    model.respond = None
    model.queue(*[call("list", path="." + "/." * n) for n in range(4)], "Done.")
    run = start("steps: [{id: box, spawn: ASK, budget: {tokens: 200}}]")
    assert "240 tokens so far" in run.prompts[0]
    assert "480 tokens so far" in run.answer().prompts[0]
    run.answer(False)
    assert 'The budget of "box" is spent, and more was refused' in run.json["error"]
    assert len(model.requests) == 4


def test_each_budget_around_a_step_asks_for_itself(start, model):
    box = f"{{{CAP}, parallel: {{branches: {{only: {TWO}}}}}}}"
    run = start(f"budget: {{tokens: 110}}\nsteps: [{box}]")
    assert run.prompts[0].startswith("The budget is spent")
    assert run.answer().prompts[0].startswith(SPENT)
    assert (run.answer().status, len(model.requests)) == ("completed", 2)


def test_branches_share_one_gate_and_those_outside_go_on(start, model):
    both = "{id: both, parallel: {branches: {l: [{id: l, spawn: ASK}], r: [{id: r, spawn: ASK}]}}}"
    box = (
        f"{{{CAP}, parallel: {{branches: {{only: [{{id: s, spawn: ASK}}, {both}]}}}}}}"
    )
    top = f"{{id: top, parallel: {{branches: {{capped: [{box}], free: {TWO}}}}}}}"
    run = start(f"steps: [{top}]")
    (prompt,) = run.prompts
    assert prompt.startswith('The budget of "top/capped/box" is spent')
    assert len(model.requests) == 3


def test_the_attempts_of_a_container_share_its_budget(start, model):
    steps = "[{id: a, spawn: ASK}, {id: b, run: exit 1}]"
    box = f"{{{CAP}, retry: 3, parallel: {{branches: {{only: {steps}}}}}}}"
    run = start(f"steps: [{box}]")
    assert "120 tokens so far" in run.prompts[0]
    assert "240 tokens so far" in run.answer().prompts[0]
