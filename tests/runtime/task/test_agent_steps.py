"""`spawn` and `dispatch` through the real SDKs, against the scripted model."""

import hashlib
import json
import threading

import pytest

from tests.support.model_server import Fail, ModelServer, Say, call


def test_feedback_reaches_the_next_round_and_equal_prompts_are_asked_again(
    offline, model
):
    model.queue(
        "draft",
        '```json\n{"score": 5, "hint": "shorter"}\n```',
        "draft",
        '{"score": 9}',
    )
    run = offline("""
        name: main
        agent: anthropic
        steps:
          - id: write
            spawn: {model: sonnet, task: "Write. ${review.json.hint}"}
          - id: review
            input: $write.json
            spawn: {agent: openai, model: gpt54, task: Review.}
            restart: {step: write, when: $review.json.score < 8}
    """)
    asked = [seen.prompt for seen in model.requests]
    assert asked == [
        "Write. ",
        "Review.\n\nInput:\ndraft",
        "Write. shorter",
        "Review.\n\nInput:\ndraft",
    ]
    assert run.json["usage"]["inputTokens"] == 400


def test_two_megabytes_go_from_agent_to_command_to_agent(offline, model):
    text = "é'\"`$(x)\\ line\n" * 140_000 + "end"
    model.queue(text, "done")
    run = offline("""
        name: main
        agent: anthropic
        steps:
          - {id: a, spawn: {model: sonnet, task: Go}}
          - {id: b, run: "printf %s '${a.output}' | tee copy"}
          - {id: c, spawn: {model: sonnet, task: "${b.stdout}"}}
    """)
    copies = [text, (run.folder / "copy").read_text(), model.requests[-1].prompt]
    assert len(text.encode()) > 2 * 2**20
    assert len({hashlib.sha256(copy.encode()).digest() for copy in copies}) == 1


def test_dispatches_share_a_conversation_across_a_pause_but_not_across_branches(
    offline, model
):
    model.queue("pelican", "heron", "egret", "stork")
    run = offline("""
        name: main
        model: sonnet
        params: {topic: birds}
        steps:
          - dispatch: {prompt: "Name {topic}, not {{topic}}"}
          - {id: gate, gate: {prompt: Go?, onReject: fail}}
          - id: apart
            parallel:
              maxConcurrent: 1
              branches:
                one: [{dispatch: {prompt: First branch}}]
                two: [{dispatch: {prompt: Second branch}}]
          - dispatch: {name: last, prompt: "Another than ${dispatch-0.output}", model: haiku}
    """).answer()
    first, one, two, last = model.requests
    assert first.prompt == "Name birds, not {topic}"
    assert [len(seen.messages) for seen in (one, two, last)] == [1, 1, 3]
    assert "Name birds" in last.text
    assert run.json["steps"]["last"]["output"] == "stork"


@pytest.mark.parametrize(
    ("override", "step", "pipeline", "expected"),
    [
        ("haiku", "opus", "sonnet", "haiku"),
        (None, "opus", "sonnet", "opus"),
        (None, "", "sonnet", "sonnet"),
        (None, "", "", "fable"),
    ],
)
def test_the_model_cascade(offline, model, override, step, pipeline, expected):
    model.queue("ok")
    text = f"name: main\nmodel: {pipeline}\nsteps:\n- dispatch:\n    prompt: Go\n    model: {step}"
    offline(text, files={".squadron.toml": 'default_model = "fable"'}, model=override)
    assert expected in model.requests[0].body["model"]


def test_permissions_come_from_the_step_then_the_pipeline(offline, model):
    model.queue(
        call("write", path="a", content="x"),
        "Done",
        call("write", path="b", content="x"),
        "Done",
    )
    run = offline("""
        name: main
        model: sonnet
        permissions: read-only
        steps:
          - dispatch: {prompt: Go, permissions: edit}
          - dispatch: {prompt: Go}
    """)
    assert (run.status, "refused" in run.json["error"]) == ("failed", True)
    assert [(run.folder / name).exists() for name in "ab"] == [True, False]


def test_a_reply_is_held_to_its_schema_and_failed_attempts_are_paid_for(offline, model):
    model.queue("no", "still no", Fail(401), '{"risk": "low"}', '{"risk": 2}')
    run = offline("""
        name: main
        steps:
          - id: audit
            retry: {maxAttempts: 3, delayMs: 1}
            spawn:
              agent: openai
              model: local:unheard-of
              task: Audit
              schema: {type: object, required: [risk], properties: {risk: {type: integer}}}
    """)
    assert run.output == {"risk": 2}
    assert "'low' is not of type 'integer'" in model.requests[-1].prompt
    assert run.json["usage"] == {
        "inputTokens": 400,
        "outputTokens": 80,
        "costUsd": 0,
        "unpriced": [],
    }


BUDGETED = """
    name: main
    model: sonnet
    budget: {tokens: 200}
    steps:
      - dispatch: {name: first, prompt: Go}
      - dispatch: {name: work, prompt: Go on}
        rerun: ask
      - dispatch: {name: last, prompt: Finish}
"""


def test_a_spent_budget_pauses_mid_step_and_the_step_carries_on(offline, model):
    model.queue("one", call("write", path="a", content="x"), "two", "three")
    run = offline(BUDGETED)
    assert (len(model.requests), run.json["usage"]["inputTokens"]) == (2, 200)
    assert "Approve to allow another 200 tokens" in run.prompts[0]
    (run.folder / "a").unlink()
    assert (run.resume().status, len(model.requests)) == ("halted", 2)
    assert (run.answer().output, run.json["usage"]["inputTokens"]) == ("three", 400)
    assert not (run.folder / "a").exists()


def test_refusing_more_fails_the_step_until_the_budget_is_raised(offline, model):
    model.queue(Say("one", input_tokens=500), "two", "three")
    run = offline(BUDGETED).answer(False)
    assert (run.resume().status, len(model.requests)) == ("failed", 1)
    run.edit("tokens: 200", "tokens: 2000")
    assert run.resume().output == "three"


def test_branches_draw_on_one_budget_and_wait_at_one_gate(offline, monkeypatch):
    together = threading.Barrier(3, timeout=60)

    def respond(seen):
        if len(seen.messages) > 1:
            return "done"
        together.wait()
        return Say(calls=(("list", {}),), input_tokens=1_000_000)

    with ModelServer(respond=respond) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        run = offline("""
            name: main
            budget: {usd: 1}
            steps:
              - id: each
                loop:
                  over: [a, a, a]
                  maxConcurrent: 3
                  steps: [{dispatch: {prompt: "{item}", model: sonnet}}]
        """)
        assert (len(run.prompts), len(server.requests)) == (1, 3)
        assert run.answer().output == ["done"] * 3


def test_a_secret_is_masked_in_replies_and_conversations(offline, model, monkeypatch):
    monkeypatch.setenv("TOKEN", 'sw"ordfish')
    model.queue(json.dumps({"echo": 'sw"ordfish'}))
    run = offline("""
        name: main
        secrets: [TOKEN]
        steps:
          - dispatch: {prompt: "Use ${env.TOKEN}", model: sonnet}
    """)
    assert model.requests[0].prompt == 'Use sw"ordfish'
    assert run.output == {"echo": "***"}
    assert "ordfish" not in str(run.store.read(""))


def test_input_is_left_out_only_if_the_task_refers_to_it(offline, model):
    model.queue("ok", "ok")
    offline("""
        name: main
        agent: anthropic
        args: {word: fail}
        steps:
          - {id: a, input: $args.word, spawn: {model: sonnet, task: Pass or fail?}}
          - {id: b, input: $args.word, spawn: {model: sonnet, task: "Why ${args.word}?"}}
    """)
    assert [seen.prompt for seen in model.requests] == [
        "Pass or fail?\n\nInput:\nfail",
        "Why fail?",
    ]


def test_a_changed_turn_is_followed_by_new_ones(offline, model):
    model.queue("a poem", "un poème", "a song", "une chanson")
    run = offline("""
        name: main
        model: sonnet
        steps:
          - dispatch: {prompt: Write a poem}
          - dispatch: {prompt: Translate it}
          - {id: gate, gate: {prompt: Go?, onReject: fail}}
    """)
    run.edit("poem", "song")
    assert run.resume(accept_changes=True).output == "une chanson"


def test_the_warning_for_a_missing_field_offers_a_schema_that_works(offline, model):
    text = """
        name: main
        agent: anthropic
        steps:
          - {id: ask, spawn: {model: sonnet, task: Look%s}}
          - {id: use, gate: {prompt: '${ask.json.risks.0.level}', autoApprove: true}}
    """
    model.queue("No JSON.", '{"risks": []}', '{"risks": [{"level": "low"}]}')
    (warning,) = offline(text % "").warnings
    assert warning.startswith('the output of "ask" has no field "risks.0.level"; ')
    run = offline(text % f", {warning.split('`')[1]}")
    assert run.status == "completed" and not run.warnings
