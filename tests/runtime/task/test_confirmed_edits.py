"""A person who confirms a tool's call sees the edits that it would run on."""

from tests.support.model_server import Say, call, rewrite
from tests.support.private_files import repository

PIPELINE = """
    name: main
    tools: {show: {description: Show, run: cat a.txt, confirm: true}}
    steps:
      - {id: fix, spawn: {agent: anthropic, model: sonnet, task: Go, tools: [show]}}
      - {id: approve, gate: Go on?}
"""


def test_the_call_shows_the_change_and_does_not_approve_it(offline, model, tmp_path):
    repository(tmp_path)
    model.queue(call("show"), rewrite("a.txt", "edited\n"), call("show"), Say("Done"))
    run = offline(PIPELINE)
    assert run.outcome.waiting[0].changes is None
    for prompt in ('wants to call "show"', "Go on?"):
        (gate,) = run.answer().outcome.waiting
        assert prompt in gate.prompt and "+edited" in gate.changes.excerpt
