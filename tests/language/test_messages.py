"""What a run says of the items and steps that failed."""

from squadron_gen.cli.output.results import print_outcome
from squadron_gen.runtime.steps import rounds
from tests.support.hosts import git
from tests.support.offline import Notices

FLAGS = """
name: main
steps:
  - id: all
    loop:
      over: [es]
      onItemError: continue
      steps:
        - id: keys
          run: echo No greeting; exit 1
          onError: continue
          restart: {step: keys, when: $keys.exitCode, maxRestarts: 1, onExhaust: fail}
  - {id: ask, gate: "Go on? ${all.flagged.0.reason}"}
"""


def test_a_used_up_restart_quotes_the_steps_error(offline):
    run = offline(FLAGS)
    assert "Its last error: Command failed (exit 1): No greeting" in run.prompts[0]
    assert any(each.startswith("main, all (report): es: ") for each in run.notices)
    assert run.answer().status == "completed"


def test_a_run_that_waits_keeps_the_reason_that_it_was_given(offline, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(rounds, "_last_error", lambda *_: "")
        run = offline(FLAGS)
    asked = run.json["waiting"]
    assert run.resume().json["waiting"] == asked
    assert run.answer().status == "completed"


def test_a_check_that_runs_again_names_its_item(offline, tmp_path, monkeypatch):
    monkeypatch.setattr(Notices, "note", lambda self, _, text: self.texts.append(text))
    git(tmp_path, "init")
    git(tmp_path, "commit", "--allow-empty", "--message=Start")
    run = offline("""
name: main
steps:
  - {id: all, loop: {over: [es], steps: [{id: keys, run: "true", check: true}]}}
  - {id: edit, run: echo 1 > es.json}
  - {id: ask, gate: Go}
""")
    assert '"keys" [es] runs again, since es.json has changed' in run.notices


def test_a_failure_is_told_when_stdout_is_no_terminal(offline, capsys):
    run = offline("name: main\nsteps: [{fail: Too many failed}]")
    assert print_outcome(run.outcome, as_json=False) == 1
    assert "main failed: Too many failed\n" in capsys.readouterr().err
