"""What is particular to OpenCode, Codex and OpenClaw. Run by scripts/test-agents."""

import json

import pytest

from squadron_gen.agents import AgentError, Attachment
from tests.support.adapters import slow, using

pytestmark = slow()


def amend(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings))


@using("opencode", "codex", "openclaw")
def test_an_unknown_agent_is_an_error_before_any_call(agent, server):
    with pytest.raises(AgentError, match="nobody"):
        agent.ask(agent_id="nobody")
    assert server.requests == []


@using("opencode")
def test_an_opencode_agent_is_used_but_cannot_lift_read_only(agent, server):
    loose = {"prompt": "You are the critic.", "permission": {"bash": "allow"}}
    settings = {
        "agent": {"critic": loose},
        "permission": {"*": "allow", "edit": "allow"},
    }
    (agent.cwd / "opencode.json").write_text(json.dumps(settings))
    server.queue(agent.shell("touch a"), agent.write("b", "x"), "Done")
    with pytest.raises(AgentError, match="refused bash touch a, write"):
        agent.ask(agent_id="critic", permissions="read-only")
    assert "You are the critic." in server.requests[0].text
    assert [path.name for path in agent.cwd.iterdir()] == ["opencode.json"]


@using("opencode", "codex")
def test_edit_leaves_gits_own_files_alone(agent, server):
    (agent.cwd / ".git" / "hooks").mkdir(parents=True)
    server.queue(agent.write(".git/hooks/pre-commit", "x\n"), "Done")
    with pytest.raises(AgentError, match="refused"):
        agent.ask()
    assert not (agent.cwd / ".git" / "hooks" / "pre-commit").exists()


@using("opencode")
def test_an_inherited_pwd_does_not_move_opencode(agent, server, home):
    server.queue(agent.shell("touch here"), "Done")
    agent.ask(permissions="full", env=agent.env | {"PWD": str(home)})
    assert (agent.cwd / "here").exists()


@using("codex")
def test_agent_id_is_a_codex_profile(agent, server, home):
    profile = 'developer_instructions = "You are the critic."'
    (home / ".codex" / "critic.config.toml").write_text(profile)
    server.queue("Done")
    agent.ask(agent_id="critic")
    assert "You are the critic." in server.requests[0].text


@using("codex")
def test_codex_names_its_limit_on_a_prompt(agent):
    with pytest.raises(AgentError, match="maximum length of 1048576 characters"):
        agent.ask("word " * 400_000)


@using("codex")
def test_codex_gives_a_reply_of_two_megabytes_whole(agent, server):
    server.queue(text := "word é " * 300_000 + "end")
    assert agent.ask().text == text


@using("openclaw")
def test_an_openclaw_agent_is_used_but_cannot_lift_read_only(agent, server, home):
    def add_critic(settings):
        settings["tools"] = {"allow": ["read", "write"]}
        settings["agents"]["ownership"] = "explicit"
        settings["agents"]["entries"] = {"main": {}, "critic": {}}

    amend(home / ".openclaw" / "openclaw.json", add_critic)
    server.queue(agent.write("a", "x"), "Done")
    with pytest.raises(AgentError, match="refused write"):
        agent.ask(agent_id="critic", permissions="read-only")
    assert "agent=critic" in server.requests[0].text
    assert list(agent.cwd.iterdir()) == []


@using("openclaw", "codex")
def test_an_attachment_that_cannot_be_sent_is_an_error(agent):
    with pytest.raises(AgentError, match="paper.pdf"):
        agent.ask(attachments=[Attachment("paper.pdf", "JVBERi0=", "base64")])


@using("openclaw")
def test_openclaw_asks_again_itself_for_an_empty_reply(agent, server):
    server.respond = lambda seen: ""
    with pytest.raises(AgentError, match="couldn't generate a response"):
        agent.ask()
    assert len(server.requests) > 1
