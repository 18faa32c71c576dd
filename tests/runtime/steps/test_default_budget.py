"""What limits spending that a pipeline has not limited itself."""

import pytest

from squadron_gen.cli.requirements import check_requirements
from squadron_gen.common.errors import UserError
from squadron_gen.project.programs import Program
from tests.support.model_server import Say
from tests.support.project import write_files

HEAD = "name: main\nagent: anthropic\npermissions: read-only\n"
# At sonnet's price for output, 30 dollars.
COSTLY = Say("Done.", output_tokens=3_000_000)


def steps(model="sonnet", count=2, agent="anthropic"):
    ask = f"{{task: Go, model: '{model}', agent: {agent}}}"
    return "steps:\n" + "".join(f"- {{id: s{n}, spawn: {ask}}}\n" for n in range(count))


def test_a_run_with_no_budget_asks_at_25_dollars(offline, model):
    model.queue(COSTLY, "Done.")
    run = offline(HEAD + steps())
    assert run.prompts[0].endswith("Approve to allow another $25.")
    assert len(model.requests) == 1
    assert run.answer().status == "completed"


def test_it_asks_at_20_million_unpriced_tokens_and_grants_as_many(offline, model):
    model.respond = lambda seen: Say("Done.", input_tokens=11_000_000)
    run = offline(HEAD + steps("claude-unheard-of", 5))
    assert run.prompts[0].endswith("another $25 or 20,000,000 unpriced tokens.")
    assert len(model.requests) == 2
    assert (run.answer().status, len(model.requests)) == ("halted", 4)
    assert (run.resume().status, len(model.requests)) == ("halted", 4)


def test_a_local_model_is_free(offline, model):
    model.respond = lambda seen: Say("Done.", output_tokens=30_000_000)
    run = offline(HEAD + steps("local:mine", agent="openai"))
    assert run.status == "completed", run.json
    assert (run.json["usage"]["costUsd"], run.json["usage"]["unpriced"]) == (0, [])


@pytest.mark.parametrize(
    ("budget", "setting", "status"),
    [
        ("budget: {usd: 100}\n", "", "completed"),
        ("budget: {tokens: 9000000}\n", "", "completed"),
        ("", "budget.usd = 100", "completed"),
        ("", "budget.usd = 0", "completed"),
        ("", "budget.usd = 10", "halted"),
    ],
)
def test_a_budget_or_a_setting_replaces_it(offline, model, budget, setting, status):
    model.queue(COSTLY, "Done.")
    run = offline(HEAD + budget + steps(), files={".squadron.toml": setting})
    assert run.status == status


def test_dollars_leave_the_limit_on_a_model_that_is_chosen_late(offline, model):
    model.respond = lambda seen: Say("Done.", input_tokens=21_000_000)
    text = HEAD + "budget: {usd: 1}\n" + steps("${args.model}")
    run = offline(text + "args: {model: claude-unheard-of}")
    assert (run.status, len(model.requests)) == ("halted", 1)


@pytest.mark.parametrize("file", ["child.yaml", "'${args.child}.yaml'"])
@pytest.mark.parametrize("outer", ["", ", budget: {tokens: 5000}"])
def test_the_budget_of_a_sub_pipeline_holds(offline, model, file, outer):
    model.respond = lambda seen: "Done."
    main = f"args: {{child: child}}\nsteps: [{{id: box, pipeline: {file}{outer}}}]"
    child = HEAD + "budget: {tokens: 100}\n" + steps()
    run = offline(HEAD + main, files={"child.yaml": child})
    assert run.prompts[0].startswith('The budget of "box" is spent')
    assert run.prompts[0].endswith("another 100 tokens.")
    assert (run.answer().status, len(model.requests)) == ("completed", 2)


def check(folder, text):
    write_files(folder, {"main.yaml": HEAD + text})
    return check_requirements(Program(folder / "main.yaml").pipeline, {}, folder, None)


@pytest.mark.parametrize(
    "text",
    [
        "budget: {usd: 5}\n" + steps("claude-unheard-of"),
        steps("claude-unheard-of").replace("id: s1", "id: s1, budget: {usd: 5}"),
    ],
)
def test_dollars_on_a_model_with_no_price_are_refused(tmp_path, model, text):
    with pytest.raises(UserError, match='"claude-unheard-of" has no price.*"tokens"'):
        check(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "budget: {usd: 5, tokens: 1000}\n" + steps("claude-unheard-of"),
        "budget: {usd: 5}\n" + steps("local:mine", agent="openai"),
        "budget: {usd: 5}\n" + steps(),
        steps("claude-unheard-of"),
    ],
)
def test_other_budgets_may_start(tmp_path, model, text):
    assert check(tmp_path, text) == []
