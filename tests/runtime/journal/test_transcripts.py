"""What a step's transcript holds, and what storing it takes."""

import json
import time

import pytest

from squadron_gen.agents.protocol import AgentEvent, Usage
from squadron_gen.cli.output.log_views import LogLines, LogText
from squadron_gen.runs.logs import execution_to_json
from squadron_gen.runtime.hosting import artifacts
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.stores import MemoryStore, PrefectUnavailable
from squadron_gen.runtime.journal.transcripts import TranscriptStore
from squadron_gen.runtime.session.outcome import usage_in
from squadron_gen.runtime.task import transcript
from squadron_gen.runtime.task import transcript as transcript_writer
from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.runtime.values.result import COMPLETED, Result
from tests.support.model_server import KEY, Fail, call
from tests.support.paths import ROOT
from tests.support.transcripts import kinds, logged, read

AGENT = (
    "{id: fix, spawn: {agent: anthropic, model: haiku, permissions: full, task: %s}}"
)


@pytest.fixture(autouse=True)
def fresh_pace():
    transcript_writer._pace_of_process.cache_clear()


def texts(execution, kind):
    return [each["text"] for each in execution["entries"] if each["kind"] == kind]


def all_stored(store):
    return "".join(each.value for each in store.read("").values())


def shown(capsys, found, *, full=False):
    view = LogText(full=full, follows=False)
    view.show(found)
    view.finish({"runId": "r", "status": "completed", "usage": {}})
    return capsys.readouterr().out


def perform(store, work):
    """An agent's step of our own making."""
    context = TaskContext("fix", StepEnvironment("."), RunChannel())
    context.destination = TranscriptStore(store), "spawn"

    def attempt():
        context.asking("anthropic", "haiku")
        work(context)
        return Result(COMPLETED, "Done", "Done")

    context.attempt(attempt)
    return context


def test_a_quick_command_is_told_by_its_record_alone(offline, monkeypatch):
    monkeypatch.setattr(transcript, "_COMMAND_SECONDS", 600)
    run = offline(
        """
        name: main
        steps: [{id: a, run: 'echo ${args.x}; echo oh >&2', input: given}]
        """,
        {"x": "a b"},
    )
    (step,) = logged(run)
    assert not run.store.read("log-") and not run.store.read("sq-meter-")
    assert kinds(step) == "command stdout stderr end"
    command = step["entries"][0]
    assert command["text"] == 'echo "$sq_x"; echo oh >&2'
    assert (command["values"], command["input"]) == ({"sq_x": "a b"}, "given")
    assert texts(step, "stdout") + texts(step, "stderr") == ["a b", "oh"]


def test_attempts_rounds_and_a_resume_are_all_kept(offline):
    run = offline("""
        name: main
        steps:
          - {id: again, run: echo, restart: {step: again, when: "true", maxRestarts: 1}}
          - {id: flaky, run: 'echo >> n; wc -l < n; test $(wc -l < n) = 3', retry: 2}
    """)
    *rounds, failed, passed = logged(run.resume())
    assert [each["address"] for each in rounds] == ["again", "again#2"]
    assert kinds(failed) == "command stdout end attempt command stdout end"
    assert texts(failed, "stdout") == ["1\n", "2\n"]
    assert (failed["status"], passed["status"]) == ("failed", "completed")
    assert "exit 1" in failed["error"]


def test_output_past_the_limit_is_whole_for_the_last_attempt(offline, capsys):
    run = offline("{name: main, steps: [{id: a, run: 'seq 300000; false', retry: 2}]}")
    (step,) = logged(run)
    second = step["entries"][kinds(step).split().index("attempt") :]
    whole = "".join(texts({"entries": second}, "stdout"))
    assert whole.split() == [str(n) for n in range(1, 300001)]
    text = shown(capsys, read(run.store))
    assert text.count("stdout (the rest was not kept)") == 1
    assert "[... 299,980 lines left out ...]" in text and "--full" in text
    assert "\n    299900\n" in shown(capsys, read(run.store), full=True)


def test_an_agent_with_a_fallback(offline, model):
    model.queue(Fail(404), call("shell", command="echo hi"), "All done")
    run = offline(f"{{name: main, fallback: [sonnet], steps: [{AGENT % 'Mend it'}]}}")
    (step,) = logged(run)
    assert kinds(step) == (
        "agent system prompt warning agent system prompt call result message end"
    )
    last = model.requests[-1]
    assert (step["adapter"], step["model"]) == ("anthropic", last.model)
    assert json.dumps(texts(step, "system")[-1]) in json.dumps(last.body["system"])
    assert texts(step, "prompt") == ["Mend it", "Mend it"]
    made, result = step["entries"][7:9]
    assert (made["tool"], made["arguments"]) == ("shell", {"command": "echo hi"})
    assert "hi" in result["text"] and result["callId"] == made["callId"]
    assert (step["reply"], step["usage"]) == ("All done", run.json["usage"])
    assert usage_in(run.journal()).input_tokens == 200


def test_a_pause_on_the_budget_is_shown_and_counted_once(offline, model):
    model.queue(call("shell", command="true"), "Done")
    run = offline(f"{{name: main, budget: {{tokens: 110}}, steps: [{AGENT % 'Go'}]}}")
    before, gate, after = logged(run.answer())
    assert [e["status"] for e in (before, gate, after)] == [
        "paused",
        "approved",
        "completed",
    ]
    assert "budget" in before["error"] and "budget" in texts(gate, "question")[0]
    assert run.json["usage"]["inputTokens"] == usage_in(run.journal()).input_tokens
    assert run.json["usage"]["inputTokens"] == 200


def test_secrets_keys_and_variables_are_not_stored(offline, model, monkeypatch):
    monkeypatch.setenv("PASS", "sword/fish")
    monkeypatch.setenv("REGION", "north-pole")
    model.queue(call("shell", command=f"cat .env; echo $PASS {KEY}"), "Done")
    run = offline(
        f"""
        name: main
        secrets: [PASS]
        steps:
          - {{id: a, run: 'test ${{env.REGION}}; echo ${{env.PASS}}; false', onError: continue}}
          - {AGENT % '"Go to ${env.REGION}."'}
        """,
        files={".env": "OTHER_TOKEN=from-the-file\n"},
    )
    command, agent = logged(run)
    assert set(command["entries"][0]["values"].values()) == {
        "${env.REGION}",
        "${env.PASS}",
    }
    assert texts(agent, "prompt") == ["Go to ${env.REGION}."]
    assert "OTHER_TOKEN=***\n*** ***" in texts(agent, "result")[0]
    for value in ("sword", "north-pole", "from-the-file", KEY):
        assert value not in all_stored(run.store)


def test_a_call_and_its_cost_are_stored_before_the_tool_runs():
    store, seen = MemoryStore(), []

    def work(context):
        for number in range(3):
            context.spend(Usage(100, 20, 0.5))
            context.record(AgentEvent("call", "{}", "shell", str(number)))
            cost = usage_in(Journal(store).refresh()).cost_usd
            seen.append((read(store)[0].last("call")["call_id"], cost))

    perform(store, work)
    assert seen == [("0", 0.5), ("1", 1.0), ("2", 1.5)]
    assert len(store.read("sq-")) == 1


class Counting(MemoryStore):
    is_rate_limited = True
    requests = refusals = 0

    def create(self, key, value):
        self.requests += 1
        is_new = super().create(key, value)
        if self.refusals and key.startswith("log-"):
            self.refusals -= 1
            raise PrefectUnavailable("the answer was lost")
        return is_new


def calling(times):
    def work(context):
        for number in range(times):
            context.spend(Usage(1))
            context.record(AgentEvent("call", str(number), "shell"))

    return work


def test_quick_agents_share_batches_within_clouds_limit():
    store, began = Counting(), time.monotonic()
    perform(store, calling(2000))
    assert store.requests < 40 + 2 * (time.monotonic() - began)
    calls = [e["text"] for e in read(store)[0].entries if e["kind"] == "call"]
    assert calls == [str(number) for number in range(2000)]
    assert usage_in(Journal(store).refresh()).input_tokens == 2000


def test_a_tool_turn_takes_one_request_however_slow_the_model():
    store, stored = Counting(), []

    def work(context):
        for number in map(str, range(8)):
            time.sleep(0.15)
            context.spend(Usage(1))
            context.record(AgentEvent("message", "Next"))
            context.record(AgentEvent("call", "{}", "shell", number))
            stored.append(read(store)[0].last("call")["call_id"] == number)
            context.record(AgentEvent("result", "ok", "shell", number))

    perform(store, work)
    # The others are the meter and the step's end.
    assert all(stored) and store.requests == 8 + 2


def test_a_failed_write_warns_and_doubles_nothing(monkeypatch):
    monkeypatch.setattr(transcript_writer, "_WAIT_SECONDS", 0.2)
    store = Counting()
    store.refusals = 1
    context = perform(store, calling(3))
    assert context.warned == {"its transcript may have a gap: the answer was lost"}
    assert kinds(execution_to_json(read(store)[0])) == "agent call call call end"


def test_a_replay_reads_no_transcript():
    store = MemoryStore()
    perform(store, lambda c: c.record(AgentEvent("result", "x" * 3_000_000, "cat")))
    journal = Journal(store).refresh()
    assert not journal.records and not journal.foreign
    assert max(len(each.value) for each in store.read("").values()) <= 450_000
    assert len(read(store)[0].last("result")["text"]) == 3_000_000


def test_an_agents_text_stays_text(capsys):
    store = MemoryStore()
    hostile = "\x1b]0;title\x07\x1b[2J\x9b2J\rred\n  completed\n```\n# big"
    perform(store, lambda c: c.record(AgentEvent("result", hostile, "a\nb\x1b[31m")))
    text = shown(capsys, found := read(store))
    assert not set(text) & set("\x1b\x07\x9b\r")
    assert text.count("\n  completed\n") == 1 and "\n  result a b\n" in text
    LogLines().show(found)
    lines = capsys.readouterr().out
    assert lines.isascii() and json.loads(lines.splitlines()[1])["text"] == hostile
    assert artifacts.transcript("r", "fix", found).count("\n````\n") == 2


def test_a_fork_says_what_it_reused(offline):
    run = offline("{name: main, steps: [{id: a, run: echo 1}, {id: b, run: echo 2}]}")
    reused, new = logged(run.fork("b"))
    assert "fork" in texts(reused, "note")[0] and texts(reused, "stdout") == ["1"]
    assert not texts(new, "note")


def test_a_run_from_before_transcripts(capsys):
    store = MemoryStore()
    frozen = ROOT / "tests/frozen/format-1/P456.journal.json"
    for key, value in json.loads(frozen.read_text()).items():
        store.create(key, json.dumps(value))
    found, journal = read(store), Journal(store).refresh()
    assert len(found) == len(journal.every("step", "gate"))
    assert (
        sum((each.usage for each in found), Usage()).input_tokens
        == usage_in(journal).input_tokens
        > 0
    )
    text = shown(capsys, found)
    for part in (
        "kept only the step's result",
        "  prompt\n",
        "  reply\n",
        "  question\n",
    ):
        assert part in text
