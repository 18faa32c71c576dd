"""`deploy.notify`, a gate's `remind`, and what an alert says."""

import shlex
import shutil
from types import SimpleNamespace

import pytest
from prefect.server.events.schemas.automations import EventTrigger
from prefect.server.utilities.user_templates import render_user_template_sync

from squadron_gen.common.errors import UserError
from squadron_gen.deploy.alert_texts import OWN_EVENT
from squadron_gen.deploy.alerts import Alerts, alerts_of
from squadron_gen.deploy.automations import REWAKE, Rule
from squadron_gen.deploy.entries import describe
from squadron_gen.project.programs import Invalid, Program
from squadron_gen.runs.answers import AnswerRecorder
from squadron_gen.runtime.approvals.gate import Answer
from squadron_gen.runtime.approvals.trust import Trust
from squadron_gen.runtime.hosting.events import GATE_WAITING, command_to_approve
from squadron_gen.runtime.hosting.reminders import next_reminder, reminders_due
from squadron_gen.runtime.journal.journal import Journal
from squadron_gen.runtime.journal.records import Records
from squadron_gen.runtime.task.output import Reporter
from squadron_gen.runtime.values.gate import Gate


@pytest.fixture
def compiled(tmp_path):
    def program(deploy, step="{id: s, run: 'true'}"):
        text = f"name: main\ndeploy: {{{deploy}}}\nsteps: [{step}]"
        (tmp_path / "main.yaml").write_text(text)
        return Program(tmp_path / "main.yaml")

    return program


@pytest.mark.parametrize(
    ("deploy", "option", "alerts"),
    [
        ("", None, None),
        ("", "team", Alerts("team", "team", 600)),
        ("notify: team", None, Alerts("team", "team", 600)),
        ("notify: {gates: a, failures: b, late: 1h}", None, Alerts("a", "b", 3600)),
        ("notify: {failures: b, late: none}", None, Alerts(None, "b", 0)),
        ("notify: {gates: a, late: 90}", "team", Alerts("team", "team", 90)),
        ("notify: team", "none", Alerts(None, None, 600)),
    ],
)
def test_the_file_and_the_option(compiled, deploy, option, alerts):
    assert alerts_of(compiled(deploy), option, ()) == alerts


def test_alerts_go_when_they_are_taken_out_of_the_file(compiled):
    tags = describe(compiled("notify: team"))["tags"]
    assert alerts_of(compiled(""), None, tags) == Alerts()
    assert alerts_of(compiled("notify: {late: none}"), None, tags) == Alerts()


def test_late_alone_keeps_the_alerts_that_the_option_made(compiled):
    program = compiled("notify: {late: none}")
    assert alerts_of(program, "team", ()) == Alerts("team", "team", 0)
    assert alerts_of(program, None, describe(program).get("tags", ())) is None


def test_an_environment_changes_one_receiver(compiled):
    program = compiled(
        "notify: team, environments: {live: {notify: {failures: oncall}}}"
    )
    alerts = alerts_of(program.in_environment("live"), None, ())
    assert list(alerts.describe("main-live")) == [
        'alert   "team" of the gates of main-live',
        'alert   "oncall" of the failures of main-live, and of a run that is 10m late',
    ]


@pytest.mark.parametrize(
    ("deploy", "message"),
    [
        ("notify: 'https://hooks.example.com/T0'", "does not name a block"),
        ("notify: {gates: '#leads'}", "does not name a block"),
        ("notify: {gate: leads}", 'did you mean "gates"'),
        ("notify: {gates: leads, late: soon}", "is not a length of time"),
    ],
)
def test_mistakes(compiled, deploy, message):
    with pytest.raises(Invalid, match=message):
        compiled(deploy)


def test_a_time_with_nobody_to_tell_is_a_warning(compiled):
    (warning,) = compiled("notify: {late: 5m}").warnings
    assert "nobody is told" in warning.render()


def test_reminders_count_from_the_question(compiled, monkeypatch):
    program = compiled("", "{id: ask, gate: {prompt: Go?, remind: 4h}}")
    assert "remind=14400" in program.module.text.replace("_", "")
    gate, journal = Gate(address="ask", id="ask", prompt="", remind=100), Journal()
    journal.put(Records.GATE, "ask", at=1000)
    for now, due, then in (1099, 0, 1100), (1100, 1, 1200), (1350, 3, 1400):
        monkeypatch.setattr("time.time", lambda now=now: now)
        assert (reminders_due(journal, gate), next_reminder(journal, gate)) == (
            due,
            then,
        )


def test_the_command_for_a_signed_gate_works_for_any_of_its_approvers(keys, tmp_path):
    names = ["reviewer", "alias"]
    gate = Gate(
        address="a", id="a", prompt="", required_approvers=names, token="t" * 56
    )
    Trust("run", (keys / "signers").read_text()).publish(journal := Journal())
    words = shlex.split(command_to_approve(journal, gate))
    assert words[4:] == ["--approve", "yes", "--key", "~/.ssh"]
    recorder = AnswerRecorder(SimpleNamespace(journal=journal), Reporter(), tmp_path)
    with pytest.raises(UserError, match="list no key in"):
        recorder.record(gate, Answer(True))
    for ending in "", ".pub":
        shutil.copy(keys / f"author{ending}", tmp_path / f"work.key{ending}")
    (tmp_path / "another.pub").write_text("ssh-ed25519 AAAA nobody")
    recorder.record(gate, Answer(True))
    assert journal.get(Records.DECISION, "a")["by"] == "alias"


def test_the_command_makes_up_no_value_for_a_field(offline):
    fields = "[{name: tier, options: [live, test], required: true}]"
    run = offline(
        f"name: main\nsteps: [{{id: a, gate: {{prompt: Go?, input: {fields}}}}}]"
    )
    (gate,) = run.outcome.waiting
    command = command_to_approve(run.journal(), gate)
    assert command == f"squadron resume --token {gate.short_id}"


def test_a_wake_up_that_has_crashed_is_not_repeated():
    sent = Rule(REWAKE).automation([]).trigger.model_dump()
    trigger = EventTrigger.model_validate(sent)
    states = "Running", "Crashed", "Failed", "Rang"
    settled = [trigger.expects(f"prefect.flow-run.{state}") for state in states]
    assert settled == [False, True, True, True]


def told(**payload):
    about = {"pipeline": "main", "stepId": "ask", "prompt": "Go?", "url": "URL"}
    event = SimpleNamespace(event=GATE_WAITING, payload=about | payload)
    lead, *parts = OWN_EVENT
    texts = [render_user_template_sync(lead + part, {"event": event}) for part in parts]
    return "\n".join(texts).split("\n")


def test_a_reminder_names_the_environment_the_cost_and_the_change():
    facts = {"environment": "live", "costUsd": 0.5, "changes": "1 file <!here>"}
    assert told(**facts, command="COMMAND", reminder=2, waited="8h") == [
        "main-live is still waiting at ask",
        *("```", "Go?", "```"),
        *("```", "1 file \u2039!here>", "```"),
        "Environment: live",
        "It has waited for 8h.",
        "This run has cost $0.5000 so far.",
        "Answer it with: COMMAND",
        "or, once the run has paused, at URL",
    ]


def test_a_gate_of_a_worker_with_an_earlier_release():
    assert told(shortId="1f0c9a42") == [
        "main is waiting at ask",
        *("```", "Go?", "```"),
        "Answer it with: squadron resume --token 1f0c9a42 --approve yes",
        "or, once the run has paused, at URL",
    ]
