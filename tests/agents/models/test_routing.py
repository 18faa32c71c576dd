"""Choosing adapters and models, and what they need of the machine."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from squadron_gen.agents.models import catalog
from squadron_gen.agents.models.requirements import requirements_of
from squadron_gen.agents.models.routing import (
    possible_routes,
    route_dispatch,
    route_spawn,
    with_dotenv,
)
from squadron_gen.common.errors import UserError

KEYED = {"ANTHROPIC_API_KEY": "k"}


@pytest.mark.parametrize(
    ("agent", "model", "env", "expected"),
    [
        (None, None, {}, ("openclaw", None)),
        (None, None, {"SQUID_AGENT": "codex"}, ("codex", None)),
        ("opencode", None, {"SQUID_AGENT": "codex"}, ("opencode", None)),
        ("opencode", None, {"OPENCODE_MODEL": "a/b"}, ("opencode", "a/b")),
        ("codex", None, {"CLAUDE_MODEL": "opus"}, ("codex", None)),
        (
            "claude-code",
            None,
            {"CLAUDE_MODEL": "opus"},
            ("claude-code", "claude-opus-5-6"),
        ),
        (
            "claude-code",
            "claude-x",
            {"CLAUDE_MODEL": "opus"},
            ("claude-code", "claude-x"),
        ),
        ("claude-code", "sonnet[1m]", {}, ("claude-code", "sonnet[1m]")),
        ("claude-code", "sdk:opusplan", {}, ("claude-code", "opusplan")),
        (None, "claude-sonnet-4-6", {}, ("openclaw", "anthropic/claude-sonnet-4-6")),
        ("opencode", "glm5", {}, ("opencode", "openrouter/z-ai/glm-5")),
        ("codex", "codex", {}, ("codex", "gpt-5.3-codex")),
        ("openai", "local:llama3:8b", {}, ("openai", "llama3:8b")),
    ],
)
def test_a_spawn_is_routed(agent, model, env, expected, work):
    route = route_spawn(agent, model, env, work)
    assert (route.adapter, route.model) == expected


@pytest.mark.parametrize(
    ("agent", "model", "message"),
    [
        (
            "claude",
            None,
            'no agent is called "claude"; choose from: anthropic, claude-',
        ),
        ("anthropic", None, "no model is named"),
        ("anthropic", "sonet", 'did you mean "sonnet"'),
        ("anthropic", "minimax", 'cannot reach "minimax"'),
        ("anthropic", "local:small", 'cannot reach "local:small"'),
        ("codex", "pool:high", "needs a dispatch step"),
    ],
)
def test_a_faulty_spawn_is_refused(agent, model, message, work):
    with pytest.raises(UserError, match=message):
        route_spawn(agent, model, {}, work)


@pytest.mark.parametrize(
    ("model", "env", "adapter", "payer"),
    [
        ("opus", KEYED, "anthropic", "ANTHROPIC_API_KEY"),
        ("opus", {"ANTHROPIC_API_KEY": ""}, "claude-code", "signed in"),
        ("claude-next-9", KEYED, "anthropic", "ANTHROPIC_API_KEY"),
        ("minimax", {}, "openai", "OPENROUTER_API_KEY"),
        ("codex-agent", {}, "codex", "codex"),
        ("local:small", {}, "openai", "no key"),
    ],
)
def test_a_dispatch_is_routed(model, env, adapter, payer, work):
    route = route_dispatch(model, env, work)
    assert route.adapter == adapter and payer in route.payer


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "squadron config set model.default"),
        ("glm6", "choose from: fable, opus"),
        ("pool:hihg", 'did you mean "high"'),
    ],
)
def test_a_faulty_dispatch_is_refused(model, message, work):
    with pytest.raises(UserError, match=message):
        route_dispatch(model, {}, work)


def test_settings_give_the_default_model_and_the_claude_adapter(work):
    (work / ".squadron.toml").write_text(
        'default_model = "haiku"\nclaude.adapter = "claude-code"'
    )
    route = route_dispatch(None, KEYED, work)
    assert (route.alias, route.adapter) == ("haiku", "claude-code")
    assert "ANTHROPIC_API_KEY" in route.payer


def test_a_users_alias_replaces_ours_and_a_faulty_one_fails_alone(settings, work):
    (settings / "models.toml").write_text(
        '[aliases.opus]\nprofile = "local"\nmodel = "mine"\neffort = "none"\n'
        '[aliases.sonnet]\nprofile = "sdk"\nmodle = "typo"\n'
    )
    route = route_dispatch("opus", KEYED, work)
    assert (route.adapter, route.model, route.thinking) == ("openai", "mine", "off")
    with pytest.raises(UserError, match='models.toml: model alias "sonnet".*modle'):
        route_dispatch("sonnet", KEYED, work)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[aliases", "not valid TOML"),
        ("[alias.a]", '"aliases"'),
        ("aliases = 1", "table"),
    ],
)
def test_a_faulty_file_is_named(settings, work, text, message):
    (settings / "models.toml").write_text(text)
    with pytest.raises(UserError, match=f"models.toml.*{message}"):
        route_dispatch("opus", {}, work)


def test_every_built_in_entry_is_sound(work):
    tables = catalog.aliases(), catalog.pools(), catalog.profiles(), catalog.prices()
    assert [table.faults for table in tables] == [{}] * 4
    for name in [*tables[0].entries, *(f"pool:{name}" for name in tables[1].entries)]:
        assert all(route.model for route in possible_routes(name, {}, work))


def test_round_robin_takes_turns_even_in_parallel(work):
    members = [route.alias for route in possible_routes("pool:review", {}, work)]

    def draw(_):
        return route_dispatch("pool:review", {}, work).alias

    assert list(map(draw, range(4))) == members
    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(draw, range(8))) == sorted(members * 2)


@pytest.mark.parametrize(
    ("rules", "drawn"),
    [
        ('strategy = "cheapest"', {"haiku"}),
        ('strategy = "weighted-random"\nweights = { haiku = 0 }', {"opus"}),
        ('strategy = "random"', {"opus", "haiku"}),
    ],
)
def test_a_pool_draws_by_its_strategy(settings, work, rules, drawn):
    pool = f'[pools.p]\nmodels = ["opus", "haiku"]\n{rules}'
    (settings / "pools.toml").write_text(pool)
    assert {route_dispatch("pool:p", {}, work).alias for _ in range(30)} == drawn


def test_the_cheapest_member_may_be_written_in_any_form(settings, work):
    members = '["opus-high", "openrouter:vendor/unpriced", "gpt-5.4-nano"]'
    pool = f'[pools.p]\nmodels = {members}\nstrategy = "cheapest"'
    (settings / "pools.toml").write_text(pool)
    assert route_dispatch("pool:p", {}, work).model == "gpt-5.4-nano"


def test_a_pool_with_an_unknown_member_always_fails(settings, work):
    pool = '[pools.p]\nmodels = ["opus", "nope"]\nstrategy = "round-robin"'
    (settings / "pools.toml").write_text(pool)
    with pytest.raises(UserError, match='in pool:p: no model alias is called "nope"'):
        route_dispatch("pool:p", {}, work)


def test_the_environment_comes_before_dotenv(work):
    (work / ".env").write_text("\ufeffA=file\r\nexport B='x ${A}'\r\nC\r\n")
    assert with_dotenv({"A": "own"}, work) == {"A": "own", "B": "x ${A}"}


def test_needs_name_what_is_missing_and_the_remedy(work):
    env = {"PATH": "bin"}
    [key] = requirements_of(route_dispatch("gemini", env, work), env, work)
    assert (key.what, key.present) == ("the key GEMINI_API_KEY", False)
    assert requirements_of(route_dispatch("local:small", env, work), env, work) == []
    codex = route_spawn("codex", None, env, work)
    [program] = requirements_of(codex, env, work)
    assert not program.present and "@openai/codex" in program.remedy
    (work / "bin").mkdir()
    (work / "bin" / "codex").touch(mode=0o755)
    assert requirements_of(codex, env, work)[0].present
