"""`squadron config` and `squadron models`."""

import json

import pytest
from click.testing import CliRunner

from squadron_gen.cli.commands import config, models
from squadron_gen.common.errors import UserError


@pytest.fixture(autouse=True)
def in_project(work, monkeypatch):
    monkeypatch.chdir(work)


def run(module, *arguments, **env):
    runner = CliRunner(env=env, catch_exceptions=False)
    return runner.invoke(module.command, arguments)


@pytest.mark.parametrize("file", ["config.toml", "squadron.toml"])
@pytest.mark.parametrize(
    "text",
    ["default_model = 'opus'", "'model.default' = 'opus'", "[model]\ndefault = 'opus'"],
)
def test_every_spelling_is_read_and_changed_in_place(settings, file, text):
    (path := settings / file).write_text(f"# Mine\n{text} # why\n")
    for key in ("model.default", "default_model"):
        assert run(config, "get", key).stdout == "opus\n"
    run(config, "set", "model.default", "haiku")
    changed = text.replace("opus", "haiku")
    assert path.read_text().replace('"', "'") == f"# Mine\n{changed} # why\n"


def test_a_change_keeps_the_line_endings(work):
    (path := work / ".squadron.toml").write_bytes(b"# Mine\r\nrules_dir = 'a'\r\n")
    run(config, "set", "--project", "rules_dir", "b")
    assert path.read_bytes() == b"# Mine\r\nrules_dir = 'b'\r\n"


def test_the_project_comes_before_the_user():
    run(config, "set", "--project", "model.default", "haiku")
    assert "overrides it" in run(config, "set", "model.default", "opus").stderr
    assert run(config, "get", "model.default").stdout == "haiku\n"
    assert "model.default = haiku (from" in run(config, "list").stdout


def test_a_value_stays_text_and_lands_outside_any_table(settings):
    (settings / "config.toml").write_text("[review]\nmax_file_size_bytes = 5\n")
    run(config, "set", "compact.instructions", text := 'Keep "this"\n[and] \\ this')
    assert run(config, "get", "compact.instructions").stdout == f"{text}\n"
    assert run(config, "get", "review.max_file_size_bytes").stdout == "5\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("get model.default", "is not set"),
        ("set model.defualt opus", 'did you mean "model.default"'),
        ("set model.default sonet", 'did you mean "sonnet"'),
        ("set claude.adapter codex", "one of auto, anthropic, claude-code"),
        ("set review.max_file_size_bytes 1MB", "a whole number"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(settings, arguments, message):
    with pytest.raises(UserError, match=message):
        run(config, *arguments.split())
    assert list(settings.iterdir()) == []


def test_a_broken_file_is_left_as_it_is(settings):
    (path := settings / "config.toml").write_text("a = [")
    with pytest.raises(UserError, match="config.toml is not valid TOML"):
        run(config, "set", "rules_dir", "rules")
    assert path.read_text() == "a = ["


def test_an_unknown_key_in_a_file_draws_a_warning(work, caplog):
    (work / ".squadron.toml").write_text("colour = 'a'\nverbosity = 1")
    run(config, "list")
    [warning] = caplog.messages
    assert 'no setting is "colour"' in warning


def test_models_lists_aliases_prices_pools_and_faults(settings, work):
    (settings / "models.toml").write_text(
        '[aliases.mine]\nprofile = "local"\nmodel = "[bold]m"\n[aliases.bad]\nmodel = "m"'
    )
    (work / ".env").write_text("GEMINI_API_KEY=k")
    result = run(models)
    assert "mine (yours) openai [bold]m 0, 0" in " ".join(result.stdout.split())
    assert "pool:review (round-robin): minimax" in result.stdout
    assert 'model alias "bad" is faulty: profile: Field required' in result.stderr
    listed = run(models, "--json", OPENAI_API_KEY=None, GEMINI_API_KEY=None).stdout
    rows = {row["alias"]: row for row in json.loads(listed)["aliases"]}
    assert rows["gpt54"]["missing"] == ["the key OPENAI_API_KEY"]
    assert (rows["gemini"]["missing"], rows["gemini"]["price"]["input"]) == ([], 2)
