"""The tools, keys and requests of the two SDK adapters."""

import asyncio
import json
import os

import pytest

from squadron_gen.agents import AgentError, Attachment
from tests.support.adapters import SDKS, using
from tests.support.doubles import SocksProxy
from tests.support.model_server import Fail, ModelServer, Say, call


def told(agent, server, reply, **options):
    """What the model is told after making the calls in `reply`."""
    server.queue(reply, "Done")
    agent.ask(**options)
    return server.requests[-1].text


@using(*SDKS)
def test_a_model_can_list_search_read_and_edit(agent, server):
    (agent.cwd / "src").mkdir()
    (code := agent.cwd / "src" / "a.py").write_bytes(b"one\r\n-x = 1\r\n\xe9\r\n")
    (agent.cwd / "b.txt").write_text("-x = 3\n")
    calls = (
        ("list", {}),
        ("list", {"pattern": "**/*.py"}),
        ("search", {"pattern": "-x = [2-3]"}),
        ("read", {"path": "src/a.py", "line": 2}),
        ("edit", {"path": "src/a.py", "old": "x = 1", "new": "x = 2"}),
    )
    text = told(agent, server, Say(calls=calls))
    for part in ("b.txt\nsrc/", "\nsrc/a.py\n", "b.txt:1:-x = 3", "\n-x = 1\r\n"):
        assert part in text
    assert "one\r" not in text
    assert code.read_bytes() == b"one\r\n-x = 2\r\n\xe9\r\n"


@using("anthropic")
@pytest.mark.parametrize(
    ("permissions", "more"),
    [
        ("read-only", []),
        ("edit", ["edit", "write"]),
        ("full", ["edit", "write", "shell"]),
    ],
)
def test_only_the_allowed_tools_are_offered(agent, server, permissions, more):
    server.queue("Done")
    agent.ask(permissions=permissions)
    assert server.requests[0].tools == {"read", "list", "search", *more}


@pytest.fixture
def outside(work, home):
    """A private file, and links to it and its folder from the working directory."""
    (private := home / "private.txt").write_text("top secret")
    (work / "file-link").symlink_to(private)
    (work / "folder-link").symlink_to(home)
    (work / "dangling").symlink_to(home / "new.txt")
    return private


@using("anthropic")
def test_reading_cannot_leave_the_working_directory(agent, server, outside):
    paths = [
        "../home/private.txt",
        str(outside),
        "file-link",
        "folder-link/private.txt",
    ]
    calls = [("read", {"path": path}) for path in paths]
    calls += [("search", {"pattern": "top", "path": path}) for path in paths]
    calls += [("list", {"path": "folder-link"})]
    walks = [("search", {"pattern": "top"}), ("list", {"pattern": "*.txt"})]
    text = told(agent, server, Say(calls=(*calls, *walks)), permissions="full")
    assert text.count("is outside the working directory") == len(calls)
    assert text.count("[Nothing]") == len(walks)


@using("anthropic")
@pytest.mark.parametrize(
    "path",
    [
        "../home/new.txt",
        "file-link",
        "folder-link/new.txt",
        "dangling",
        ".git/config",
        ".env",
    ],
)
def test_writing_cannot_leave_it_either(agent, server, outside, path):
    server.queue(call("write", path=path, content="changed"), "Done")
    with pytest.raises(AgentError, match=f"refused write {path}"):
        agent.ask()
    assert outside.read_text() == "top secret"
    assert os.listdir(outside.parent) == ["private.txt"]
    assert not (agent.cwd / ".git").exists()


@using("openai")
@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("edit", {"path": "a", "old": "x", "new": "y"}, "occurs 2 times"),
        ("edit", {"path": "a", "old": "", "new": "y"}, "at least 1 character"),
        ("write", {"path": "a"}, "Field required"),
        ("write", '{"path": "a", "content": "y', "Invalid JSON"),
        ("write", {"path": "a\0", "content": ""}, "null"),
        ("read", {"path": "missing"}, "No such file"),
        ("read", {"path": "pipe"}, "not a file"),
        ("search", {"pattern": "a{2,1}"}, "no regular expression"),
        ("fly", {}, "no tool called fly"),
    ],
)
def test_a_mistaken_call_is_told_to_the_model(agent, server, name, arguments, said):
    (agent.cwd / "a").write_text("x x")
    os.mkfifo(agent.cwd / "pipe")
    assert said in told(agent, server, Say(calls=((name, arguments),)))
    assert (agent.cwd / "a").read_text() == "x x"


@using("openai")
def test_a_long_file_comes_in_parts(agent, server):
    (agent.cwd / "long").write_text("123456789\n" * 20_000)
    assert told(agent, server, call("read", path="long")).endswith("from line 5002]")


@using(*SDKS)
@pytest.mark.parametrize("ending", ["cut", "truncated"])
def test_the_calls_of_an_unfinished_reply_are_not_run(agent, server, ending):
    server.queue(Say(calls=agent.write("a", "x").calls, ending=ending))
    with pytest.raises(AgentError):
        agent.ask()
    assert list(agent.cwd.iterdir()) == []


@using(*SDKS)
def test_a_wait_longer_than_the_timeout_is_not_begun(agent, server):
    server.queue(Fail(503, "slow down", retry_after=3600))
    with pytest.raises(AgentError, match="503: slow down.*no time to retry"):
        agent.ask()


@using(*SDKS)
def test_a_server_that_is_down_is_named(agent):
    with ModelServer() as gone:
        env = gone.env()
    with pytest.raises(AgentError, match=f"cannot reach {gone.url}"):
        agent.ask(env=env, timeout=20)


@using("anthropic")
def test_prompts_are_cached_and_cached_tokens_cost_less(agent, server):
    server.queue(Say("Done", cache_read=1_000_000, cache_write=1_000_000))
    agent.ask()
    body = server.requests[0].body
    marked = body["messages"][-1]["content"][-1], body["system"][0]
    assert [block["cache_control"] for block in marked] == [{"type": "ephemeral"}] * 2
    assert agent.usage.input_tokens == 2_000_100
    assert agent.usage.cost_usd == pytest.approx(0.1 + 2.5 + 0.0004)


@using("anthropic")
@pytest.mark.parametrize(("read", "rate"), [(100_000, 0.1), (100_001, 0.5)])
def test_a_long_prompt_has_its_own_rate(agent, server, read, rate):
    server.queue(Say("Done", input_tokens=read, output_tokens=0))
    agent.ask(model="haiku")
    assert agent.usage.cost_usd == pytest.approx(read * rate / 1e6)


@using("anthropic")
@pytest.mark.parametrize(
    ("model", "level", "kind"),
    [
        ("haiku", "off", "disabled"),
        ("sonnet", "off", "adaptive"),
        ("sonnet4", "low", "adaptive"),
        ("claude-haiku-4-5", "low", "enabled"),
        ("opus-high", None, "adaptive"),
    ],
)
def test_thinking_is_spelt_as_the_model_takes_it(agent, server, model, level, kind):
    server.queue("Done")
    agent.ask(model=model, thinking=level)
    assert server.requests[0].body["thinking"]["type"] == kind


@using("anthropic", "openai", "claude-code")
def test_a_model_with_no_price_is_named_until_the_user_gives_one(
    agent, server, settings
):
    server.queue("Done", "Done")
    agent.ask(model="new-model-9")
    assert (agent.usage.cost_usd, agent.usage.unpriced) == (0, ("new-model-9",))
    agent.spent.clear()
    (settings / "models.toml").write_text("[prices.new-model-9]\ninput = 1\noutput = 5")
    agent.ask(model="new-model-9")
    assert (agent.usage.cost_usd, agent.usage.unpriced) == (pytest.approx(0.0002), ())


@using("openai")
def test_a_key_goes_only_to_its_own_profile(agent, server, settings, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "leaked")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: leaked\nX-Key: leaked")
    (settings / "providers.toml").write_text(
        f'[profiles.lab]\nprovider = "openai"\nbase_url = "{server.url}/lab"\n'
        'api_key_env = "LAB_KEY"\ndefault_headers = { X-Team = "blue" }'
    )
    server.respond = lambda seen: "Done"
    for model in ("gpt54", "minimax", "gemini", "local:small", "lab:big"):
        agent.ask(model=model, env=agent.env | {"LAB_KEY": "lab-key"})
    keys = [seen.headers["authorization"].split()[1] for seen in server.requests]
    own = [f"dummy-key-{name}" for name in ("openai", "openrouter", "gemini")]
    assert keys == [*own, "none", "lab-key"]
    assert "leaked" not in json.dumps([seen.headers for seen in server.requests[1:]])
    last = server.requests[-1]
    assert (last.path, last.headers["x-team"]) == ("/lab/chat/completions", "blue")


@using("anthropic")
def test_anthropics_key_goes_to_no_other_host(agent, server, settings, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "leaked")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Key: leaked")
    (settings / "providers.toml").write_text(
        f'[profiles.lab]\nprovider = "anthropic"\nbase_url = "{server.url}/lab"'
    )
    server.queue("Done")
    agent.ask(model="lab:big", env=agent.env | {"ANTHROPIC_API_KEY": "leaked"})
    [seen] = server.requests
    assert seen.path == "/lab/v1/messages" and "leaked" not in json.dumps(seen.headers)


@using(*SDKS)
def test_a_missing_key_is_never_made_up_from_another(agent, server, monkeypatch):
    model, name = {
        "anthropic": ("opus", "ANTHROPIC"),
        "openai": ("glm5", "OPENROUTER"),
    }[agent.name]
    monkeypatch.setenv(f"{name}_API_KEY", agent.env.pop(f"{name}_API_KEY"))
    with pytest.raises(AgentError, match=f"set {name}_API_KEY"):
        agent.ask(model=model)
    assert server.requests == []


@using("openai")
def test_an_alias_can_turn_tools_off_and_limit_the_reply(agent, server, settings):
    (settings / "models.toml").write_text(
        '[aliases.tiny]\nprofile = "local"\nmodel = "t"\n'
        "tool_use = false\nmax_output_tokens = 64"
    )
    server.queue("Done")
    agent.ask(model="tiny")
    body = server.requests[0].body
    assert "tools" not in body and body["max_tokens"] == 64


@using("anthropic")
def test_a_faulty_attachment_is_named(agent):
    with pytest.raises(AgentError, match='"a.png" is not base64'):
        agent.ask(attachments=[Attachment("a.png", "not base64!", "base64")])


@using("anthropic")
def test_it_can_be_called_inside_an_event_loop(agent, server):
    async def ask():
        return agent.ask().text

    server.queue("Done")
    assert asyncio.run(ask()) == "Done"


@using(*SDKS)
def test_a_socks_proxy_carries_the_calls(agent, server, monkeypatch):
    server.queue("Done")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with SocksProxy() as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
        assert agent.ask().text == "Done"
    assert proxy.ports == [int(server.url.rpartition(":")[2])]


@using(*SDKS)
def test_a_proxy_that_cannot_be_used_is_named(agent, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", server.url.replace("http", "socks4"))
    with pytest.raises(AgentError, match="ALL_PROXY must start with"):
        agent.ask()


@using("openai")
@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "b", "x\ny", b"a\r\nx\r\ny\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nx", b"a\r\nx\r\n"),
        (b"a\r\nb\nc\n", "b\nc", "x\ny", b"a\r\nx\ny\n"),
        (b"a\nb\n", "a\n", "a\r\n", b"a\r\nb\n"),
        (b"\xef\xbb\xbfa\r\nb", "a\nb", "é\nb", "\ufeffé\r\nb".encode()),
        (b"caf\xe9 a\n", "a\n", "é\n", b"caf\xe9 a\n"),
    ],
    ids=range(8),
)
def test_an_edit_keeps_line_ends_and_encoding(agent, server, before, old, new, after):
    (path := agent.cwd / "a").write_bytes(before)
    text = told(agent, server, call("edit", path="a", old=old, new=new))
    assert path.read_bytes() == after
    assert ("is not UTF-8" in text) == (before == after)


@using("openai")
def test_a_rewritten_file_keeps_its_line_ends(agent, server):
    (path := agent.cwd / "a").write_bytes(b"a\r\nb\r\n")
    calls = ("read", {"path": "a"}), ("write", {"path": "a", "content": "x\ny\n"})
    told(agent, server, Say(calls=calls))
    assert path.read_bytes() == b"x\r\ny\r\n"


@using("openai")
def test_a_search_shows_every_text_file_and_names_the_others(agent, server):
    (agent.cwd / "latin").write_bytes(b"caf\xe9 total\n")
    (agent.cwd / "windows").write_bytes(b"the total\r\n")
    (agent.cwd / "plain").write_text("café total\n")
    (agent.cwd / "binary").write_bytes(b"\0 total\n")
    text = told(agent, server, call("search", pattern="total$"))
    for line in (
        "latin:1:caf\ufffd total",
        "windows:1:the total",
        "plain:1:café total",
    ):
        assert text.count(line) == 1
    assert text.count("binary file matches") == 1
    assert "not UTF-8" in told(agent, server, call("read", path="latin"))


@using(*SDKS)
def test_an_address_that_cannot_be_read_is_named(agent, server):
    wrong = dict.fromkeys(
        ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"], "http://127.0.0.1:80a"
    )
    with pytest.raises(AgentError, match="address, or a proxy variable, is not valid"):
        agent.ask(env=agent.env | wrong)
