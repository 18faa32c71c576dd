"""A gate holds its own branch only, and its answer is taken while the others work."""

import pytest

from squadron_gen.runtime.approvals.gate import Answer, Refused, decide
from squadron_gen.runtime.journal.journal import Journal
from tests.support.hosts import git
from tests.support.model_server import call
from tests.support.offline import OfflineRun, RealTimeSession

ASK = "{id: ask, gate: Go?}"
MAKE = "{id: make, run: touch made}"


def poll(file="made", name="poll"):
    """A step that works until another has made the file."""
    wait = f"until test -e {file}; do sleep 0.02; done"
    return f"{{id: {name}, run: '{wait}', timeout: 30}}"


def beside(*steps, file="made"):
    return f"""
name: main
steps:
  - id: both
    parallel:
      branches:
        asks: [{", ".join(steps)}]
        works: [{poll(file)}]
"""


class Person:
    """Answers from another process, as soon as told of a gate."""

    def __init__(self):
        self.told, self.reply = [], lambda gate: True

    def attend(self, session, gates):
        for gate in gates:
            if gate.address not in self.told:
                self.told.append(gate.address)
            approved = self.reply(gate)
            if approved is not None:
                journal = Journal(session.journal.store).refresh()
                decide(journal, gate, Answer(approved, "lead"), None)
        session.journal.refresh("decision")


@pytest.fixture
def person(monkeypatch):
    person, begin = Person(), RealTimeSession.__init__

    def attended(session, *args):
        begin(session, *args)
        session.scheduler.attend = lambda gates: person.attend(session, gates)

    monkeypatch.setattr(RealTimeSession, "__init__", attended)
    return person


CHILD = {"child.yaml": f"name: child\nsteps: [{ASK}, {MAKE}]"}
INSIDE = {
    "a branch": f"{ASK}, {MAKE}",
    "a nested parallel": f"{{id: in, parallel: {{branches: {{a: [{ASK}, {MAKE}]}}}}}}",
    "a loop": f"{{id: in, loop: {{over: 1, steps: [{ASK}, {MAKE}]}}}}",
    "a fan_out": f"{{id: in, fan_out: {{models: [sonnet], inner: [{ASK}, {MAKE}]}}}}",
    "a sub-pipeline": "{id: in, pipeline: {file: child.yaml}}",
}


@pytest.mark.parametrize("where", INSIDE)
def test_a_yes_is_acted_on_while_another_branch_works(offline, person, where):
    run = offline(beside(INSIDE[where]), files=CHILD)
    assert run.status == "completed" and len(person.told) == 1
    steps = len(run.journal().every("step"))
    assert run.resume().status == "completed"
    assert len(run.journal().every("step")) == steps


def test_a_no_stops_its_own_branch_at_once(offline, person):
    person.reply = lambda gate: False
    tell = "{id: tell, when: '!$ask.approved', run: touch told}"
    run = offline(beside(ASK, MAKE, tell, file="told"))
    assert (run.statuses["make"], run.statuses["poll"]) == ("skipped", "completed")


def test_a_deadline_is_enforced_while_another_branch_works(offline, person):
    person.reply = lambda gate: None
    late = "{id: ask, gate: {prompt: Go?, timeout: 0.5, onReject: continue}}"
    run = offline(beside(late, MAKE))
    assert run.status == "completed"
    assert run.json["steps"]["ask"]["output"]["reason"] == "timeout"


@pytest.mark.parametrize("nested", [False, True])
def test_a_waiting_item_gives_up_its_slot_and_waits_for_one_again(
    offline, person, nested
):
    ask = f"{{id: in, parallel: {{branches: {{a: [{ASK}]}}}}}}" if nested else ASK
    person.reply = lambda gate: len(person.told) == 4 or None
    run = offline(f"""
name: main
steps:
  - id: items
    loop:
      over: 5
      maxConcurrent: 2
      steps:
        - id: which
          branch:
            conditions:
              - when: $index == 4
                steps: [{poll("3.done")}]
            default:
              - {ask}
              - {{id: alone, run: 'mkdir lock; sleep 0.05; rmdir lock'}}
              - {{id: turn, run: 'echo ${{index}} >> log; test $(wc -l < log) != 4 || touch 3.done'}}
""")
    assert run.status == "completed", run.json.get("error")
    assert sorted(run.lines()) == ["0", "1", "2", "3"]


def test_the_run_pauses_once_nothing_else_works(offline, person, tmp_path):
    person.reply = lambda gate: (tmp_path / "seen").touch()
    run = offline(beside(ASK, MAKE, file="seen"))
    assert (run.status, run.prompts) == ("halted", ["Go?"])
    assert run.answer().statuses["make"] == "completed"


def test_a_container_that_fails_lets_go_of_its_gate(offline, person, tmp_path):
    person.reply = lambda gate: (tmp_path / "seen").touch()
    ask = "{id: ask, gate: {prompt: Go?, onReject: continue}}"
    branches = f"a: [{ask}], b: [{poll('seen', 'first')}, {{id: no, run: exit 1}}]"
    failing = f"{{id: in, onError: continue, parallel: {{branches: {{{branches}}}}}}}"
    run = offline(beside(failing, MAKE))
    assert (run.status, run.statuses["in"]) == ("completed", "failed")
    assert run.resume().status == "completed"


def test_the_time_at_a_gate_is_not_its_containers(offline, person):
    asked = []
    # Each call is a tenth of a second after the last, or more.
    person.reply = lambda gate: asked.append(gate) or len(asked) > 20 or None
    timed = "{id: in, timeout: 2, pipeline: {file: child.yaml}}"
    run = offline(beside(timed), files=CHILD)
    assert run.status == "completed", run.json.get("error")


def test_an_answer_that_cannot_be_read_stops_every_branch(offline, person):
    def reply(gate):
        raise OSError("no answer can be read")

    person.reply = reply
    with pytest.raises(OSError, match="no answer can be read"):
        offline(beside(ASK, MAKE))


def test_each_branch_of_a_fan_out_goes_on_at_its_own_answer(offline, person):
    person.reply = lambda gate: "/0/" in gate.address or None
    inner = f"[{ASK}, {{id: make, run: 'echo made >> log; touch made'}}]"
    run = offline(
        beside(f"{{id: in, fan_out: {{models: [sonnet, opus], inner: {inner}}}}}")
    )
    assert (run.status, run.lines(), len(run.prompts)) == ("halted", ["made"], 1)
    assert (run.answer().status, run.lines()) == ("completed", ["made", "made"])


def test_an_answer_to_a_question_that_was_asked_again_is_not_used(offline):
    run = offline(f"name: main\nsteps: [{ASK}, {MAKE}]")
    (seen,) = run.outcome.waiting
    run.edit("touch made", "touch other")
    assert run.resume().status == "halted"
    with pytest.raises(Refused, match="for the old question"):
        decide(run.journal(), seen, Answer(True, "lead"), None)
    assert run.resume().status == "halted"


PUSH = "echo push >> log; true || git push"
ASKED_FIRST = {
    "a step": f"""
      {{id: in, parallel: {{failFast: false, branches: {{a: [{{id: no, run: exit 1}}]}}}}}},
      {{id: push, run: '{PUSH}'}}""",
    "a tool": "{id: push, spawn: {agent: anthropic, model: sonnet, task: Go, tools: [push]}}",
}


@pytest.mark.parametrize("word", ["fine", "bug"])
@pytest.mark.parametrize("what", ASKED_FIRST)
def test_what_another_branch_wrote_during_the_question_is_checked_before_shipping(
    tmp_path, person, model, what, word
):
    model.queue(call("push"), "Done.")
    text = f"""
name: main
tools: {{push: {{description: Push, run: '{PUSH}', confirm: true}}}}
steps:
  - {{id: test, run: 'echo test >> log; ! grep -q bug app.py', check: true}}
  - id: both
    parallel:
      branches:
        ships: [{" ".join(ASKED_FIRST[what].split())}]
        edits:
          - {poll("log.asked", "first")}
          - {{id: edit, run: 'echo {word} >> app.py; touch log.edited'}}
          - {{id: last, run: 'until test $(wc -l < log) -gt 1; do sleep 0.02; done'}}
"""
    files = {"main.yaml": text, "app.py": "", ".gitignore": "log*\n"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    git(tmp_path, "init", "--template=")
    git(tmp_path, "add", "-A")
    git(
        tmp_path, "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m."
    )

    def reply(gate):
        (tmp_path / "log.asked").touch()
        return (tmp_path / "log.edited").exists() or None

    person.reply = reply
    run = OfflineRun(tmp_path, text, {}, {}, {})
    if word == "bug":
        assert run.lines() == ["test", "test"]
        assert '"test" passed earlier' in run.json["error"]
        (tmp_path / "app.py").write_text("fine\n")
        run.resume()
        if run.prompts:
            run.answer()
        assert run.lines()[2:] == ["test", "push"]
    else:
        assert run.lines() == ["test", "test", "push"]
    before = run.lines()
    assert (run.resume().status, run.lines()) == ("completed", before)
