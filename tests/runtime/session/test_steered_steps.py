"""An edit to the pipeline does not free what an outsider's text has left in the run."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.runs.helping import Offer, record_offer
from tests.support.model_server import call, rewrite
from tests.support.private_files import repository

HEAD = """
name: main
agent: anthropic
args: {text: {type: string, default: OUTSIDER, untrusted: true}}
"""
READER = f"""{HEAD}
steps:
  - id: fix
    spawn: {{task: "See ${{args.text}}", model: sonnet, maxTurns: 2}}
    permissions: read-only
"""
WRITER = READER.replace("read-only", "edit")
READ = call("read", path="a.txt")
LIST = call("read", path="main.yaml", limit=1)
TEST = "  - {id: test, run: sh a.sh}\n"


@pytest.fixture
def start(offline, model, tmp_path):
    repository(tmp_path)

    def stuck(text):
        writes = "permissions: edit" in text
        model.queue(rewrite("a.sh", "echo ran > log\n") if writes else READ, LIST)
        return offline(text)

    return stuck


def continued(run, model):
    record_offer(run.journal(), run.id, Offer("ada", "Go on", {}), print)
    model.queue("Done")
    assert run.resume().output == "Done"
    return model.requests[-1].text


def test_a_step_that_the_proof_no_longer_follows_starts_again(start, model):
    run = start(READER)
    run.edit("See ${args.text}", "Tidy")
    run.edit("read-only", "full")
    assert "OUTSIDER" not in continued(run, model)
    assert 'text from "text"' in run.warnings[0]


def test_a_step_that_it_still_follows_goes_on(start, model):
    run = start(WRITER)
    run.edit("See ", "Look at ")
    assert "See OUTSIDER" in continued(run, model) and not run.warnings


def test_a_paused_conversation_is_left_too(offline, model):
    tools = "tools: {look: {description: Look, run: 'true', confirm: true}}\n"
    own = READER.replace("maxTurns: 2", "tools: [look]").replace("read-only", "none")
    model.queue(call("look"))
    run = offline(own + tools)
    run.edit(", untrusted: true", "")
    model.queue("Done")
    assert run.resume().status == "completed"
    assert "so that call is not made" in run.warnings[-1]


EDITS = {
    "no longer follows": WRITER.replace("See ${args.text}", "Tidy") + TEST,
    "comes before": WRITER.replace("steps:\n", f"steps:\n{TEST}"),
    "no gate shows": f"{WRITER}  - {{id: ok, gate: Go?}}\n{TEST}",
}


@pytest.mark.parametrize("words", EDITS)
def test_files_that_the_edited_pipeline_overlooks_need_accepting(start, model, words):
    run = start(WRITER)
    run.edit(WRITER, EDITS[words])
    model.queue("Done")
    with pytest.raises(UserError, match=words):
        run.resume()
    assert run.lines() == []
    assert run.resume(accept_changes=True).status != "failed"
    assert words in run.said.text
    if run.status == "halted":
        assert run.answer().status == "completed"
