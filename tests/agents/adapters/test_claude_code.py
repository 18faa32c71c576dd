"""What is particular to the `claude-code` adapter."""

import pytest

from squadron_gen.agents import AgentError
from squadron_gen.agents.models import catalog
from tests.support.adapters import using
from tests.support.model_server import Say

pytestmark = using("claude-code")


def test_a_named_agent_is_used_even_later_in_a_conversation(agent, server, home):
    (agents := home / ".claude" / "agents").mkdir(parents=True)
    (agents / "critic.md").write_text(
        "---\nname: critic\ndescription: Finds faults\ntools: Bash\n---\nBe the critic."
    )
    server.queue("First", "Second")
    agent.ask(agent_id="critic", history=[agent.ask().turn], permissions="read-only")
    assert "Be the critic." in str(server.requests[-1].body)
    assert "Bash" not in server.requests[-1].tools
    # The program first sends its old thinking, and drops it once that is refused.
    assert server.take_refusals() == ["signed_thinking"]


def test_an_unknown_agent_is_an_error(agent, server):
    server.queue("Done")
    with pytest.raises(AgentError, match='no agent called "nobody"'):
        agent.ask(agent_id="nobody")


def test_a_continued_session_remembers_its_tool_calls(agent, server):
    server.queue(agent.write("a.txt", "remember this"), "Wrote it", "Yes")
    agent.ask(history=[agent.ask().turn])
    assert "remember this" in str(server.requests[-1].messages)


def test_edit_leaves_gits_own_files_alone(agent, server):
    server.queue(agent.write(".git/hooks/pre-commit", "x"), "Done")
    with pytest.raises(AgentError, match="refused Write"):
        agent.ask()
    assert list(agent.cwd.iterdir()) == []


def test_the_programs_price_serves_where_we_have_none(agent, server):
    assert "claude-opus-4-5" not in catalog.prices()
    server.queue(Say("Done", input_tokens=1000, output_tokens=0))
    agent.ask(model="claude-opus-4-5")
    assert (agent.usage.cost_usd, agent.usage.unpriced) == (pytest.approx(0.005), ())
