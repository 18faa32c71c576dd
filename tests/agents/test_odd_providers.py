"""Servers' own words for an ending, half an emoji, old programs, and a call's span."""

import json
import os

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from squadron_gen.agents.adapters.openai_chat import _Draft
from squadron_gen.agents.failures import Truncated
from squadron_gen.agents.protocol import AgentError
from squadron_gen.agents.tools.sandbox import sandbox_fault
from squadron_gen.common.surrogates import well_formed
from squadron_gen.runtime.task import model_limits
from tests.support.mcp_pipelines import AGENTS
from tests.support.model_server import call


def finished(reason):
    (draft := _Draft()).add({"delta": {"content": "Hello"}, "finish_reason": reason})
    return draft.finish()


def spawning(agent, *before, task="Go", **more):
    spawn = {"agent": agent, "model": AGENTS.get(agent), "task": task, **more}
    step = {"id": "work", "spawn": {k: v for k, v in spawn.items() if v}}
    return json.dumps({"name": "main", "steps": [*before, step]})


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def program(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return program


@pytest.mark.parametrize("reason", ["eos", "eos_token", "end_turn", "STOP"])
def test_a_servers_own_word_for_the_end_gives_the_reply(reason):
    assert finished(reason).text == "Hello"


def test_a_reply_that_ended_early_still_fails():
    with pytest.raises(Truncated):
        finished("MAX_TOKENS")
    with pytest.raises(AgentError, match="stopped early: abort"):
        finished("abort")


def test_two_halves_are_joined_and_a_lone_one_is_replaced():
    high, low = chr(0xD83D), chr(0xDE00)
    assert well_formed({"a": [f"{high}x{high}{low}{low}"]}) == {
        "a": ["\ufffdx😀\ufffd"]
    }


@pytest.mark.parametrize("agent", AGENTS)
def test_half_an_emoji_in_a_prompt_or_a_files_name_is_replaced(offline, model, agent):
    script = r"""touch $'bad\xff'; echo '{"title": "cut \ud83d"}'"""
    model.queue(call("glob", pattern="bad*"), "Done.")
    text = spawning(
        agent, {"id": "issue", "run": script}, task="Read ${issue.json.title}"
    )
    assert offline(text).output == "Done."
    sent = json.dumps(model.requests[-1].body)
    assert r"cut \ufffd" in sent and r"\ud" not in sent


@pytest.mark.parametrize(
    ("agent", "program", "printed"),
    [
        ("claude-code", "claude", "2.1.99 (Claude Code)"),
        ("codex", "codex", "codex-cli 0.98.0"),
        ("anthropic", "git", "git version 2.25.1"),
    ],
)
def test_a_program_that_is_too_old_is_named_before_any_step(
    here, model, install, agent, program, printed
):
    install(program, f"echo '{printed}'")
    here.write(spawning(agent, {"id": "first", "run": "touch ran"}))
    assert f"{program} is version " in here.sq("doctor", "main.yaml", code=1).stdout
    assert "; upgrade it to " in here.sq("run", "main.yaml", code=1).stderr
    assert not (here / "ran").exists()


def test_a_worker_checks_the_version_when_it_starts_the_program(offline, install):
    install("codex", "echo codex-cli 0.98.0")
    assert "is version 0.98.0; upgrade it" in offline(spawning("codex")).json["error"]


def test_plain_commands_need_no_version_of_git(here, install):
    install("git", "echo git version 2.25.1")
    here.write("name: main\nsteps: [{id: a, run: 'true'}]")
    assert "needs no agent" in here.sq("doctor", "main.yaml").stdout


def test_a_sandbox_that_may_not_start_names_the_remedies(install):
    install("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    fault = sandbox_fault(os.environ)
    for part in (
        "uid map",
        "bwrap-userns-restrict",
        "--security-opt seccomp=unconfined",
    ):
        assert part in fault


def test_a_span_names_the_provider_and_the_agent(offline, model, monkeypatch):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(model_limits.trace, "get_tracer", provider.get_tracer)
    # As inside a task of Prefect's, on a server with no limits.
    monkeypatch.setattr(model_limits, "TaskRunContext", type("In", (), {"get": object}))
    monkeypatch.setattr(model_limits, "_has_limit", lambda name: False)
    model.queue("Done.")
    offline(spawning("anthropic"))
    (span,) = [s for s in spans.get_finished_spans() if s.name == "invoke_agent work"]
    assert span.attributes["gen_ai.provider.name"] == "anthropic"
    assert span.attributes["gen_ai.agent.name"] == "work"
