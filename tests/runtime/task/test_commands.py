"""What a command printed, why it failed, and the shell that it runs in."""

import json
import pickle
import subprocess

import pytest

from squadron_gen.common.values import as_printed, as_text
from squadron_gen.runtime.journal.records import result_from_json
from squadron_gen.runtime.session.mode import Changed

HEAD = "name: main\nsteps:\n"
GATE = "- {id: pause, gate: {prompt: Go on, onReject: fail}}\n"
LINES = '- {id: a, run: "false\\necho later > log"%s}\n'


@pytest.mark.parametrize("text", ["4012e12", "3.10", "1" * 30, "-0", "1e-7", "1.0"])
def test_a_number_is_text_as_printed_and_a_number_in_conditions(offline, text):
    run = offline(f"""{HEAD}
- {{id: id, run: echo {text}}}
- {{id: list, run: "echo [{text}]"}}
- {{id: copy, transform: $id}}
- id: each
  when: $id == {text} && $id < 1e40
  loop: {{over: $list, steps: [{{id: say, run: "echo ${{id}} ${{item}} ${{copy}} > log"}}]}}
""")
    assert run.lines() == [f"{text} {text} {text}"]
    assert json.loads(json.dumps(run.json))["steps"]["id"]["output"] == json.loads(text)
    assert as_text(pickle.loads(pickle.dumps(as_printed(text)))) == text


def test_json_is_the_parsed_number_and_containers_pass_on_the_printed_one(offline):
    child = f"{HEAD}- {{id: inner, run: echo 3.10}}"
    steps = "- {id: a, pipeline: child.yaml}\n- {id: b, run: 'echo ${a.json} ${a}'}"
    assert offline(HEAD + steps, files={"child.yaml": child}).output == "3.1 3.10"


def test_both_forms_of_one_value_have_the_fingerprint_of_one(offline):
    steps = "- {id: a, run: echo 3}\n- {id: b, run: 'echo ${a.json} ${a.json}'}\n"
    run = offline(HEAD + steps + GATE)
    run.edit("echo ${a.json}", "echo ${a}")
    assert run.resume().prompts == ["Go on"]


def test_an_older_record_is_replayed_as_later_steps_were_given_it():
    record = {"status": "completed", "stdout": "3.10", "output_is_stdout": True}
    assert as_text(result_from_json(record).output) == "3.1"


def test_a_patch_goes_from_one_command_to_the_next(offline, tmp_path):
    start = "git init -q && printf 'a\\n\\n' > f && git add f && printf 'b\\n\\n' > f"
    subprocess.run(start, shell=True, check=True, cwd=tmp_path)
    run = offline(f"""{HEAD}
- {{id: diff, run: git diff && git checkout -q f}}
- {{id: check, run: git apply --check, input: $diff.stdout}}
- {{id: whole, run: git apply, input: $diff.rawStdout}}
""")
    assert run.status == "completed" and run.lines("f") == ["b", ""]


def test_bytes_that_are_not_text_stop_the_step_that_reads_them_whole(offline):
    run = offline(f"""{HEAD}
- {{id: a, run: printf 'caf\\351'}}
- {{id: b, run: cat, input: $a.rawStdout}}
""")
    assert "not UTF-8" in run.json["error"]


@pytest.mark.parametrize("ending", ["exit 1", "sleep 60"])
def test_a_failure_with_no_stderr_shows_the_end_of_stdout(offline, ending):
    timeout = 300 if ending == "exit 1" else 2
    run = offline(f"{HEAD}- {{id: a, run: seq 500; {ending}, timeout: {timeout}}}")
    error = run.json["error"]
    assert error.endswith("499\n500") and "[...] 481\n" in error


def test_beside_stderr_it_is_shown_but_is_no_part_of_the_error(project):
    project.write(f"{HEAD}- {{id: a, run: echo 2 failed; echo make >&2; false}}")
    done = project.sq("run", "main.yaml", code=1)
    assert "a: the end of stdout:\n2 failed" in done.stderr
    assert done.json["error"] == "Command failed (exit 1): make"


def test_the_end_of_stdout_holds_no_part_of_a_secret(offline, monkeypatch):
    monkeypatch.setenv("KEY", "swordfish" * 300)
    run = offline(f"secrets: [KEY]\n{HEAD}- {{id: a, run: echo $KEY; false}}")
    assert run.json["error"] == "Command failed (exit 1): ***"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (HEAD + LINES % "", "failed"),
        (HEAD + LINES % ", shell: bash", "failed"),
        ("shell: bash\n" + HEAD + LINES % "", "failed"),
        ("shell: bash\n" + HEAD + LINES % ", shell: sh", "completed"),
        (HEAD + "- {id: a, shell: bash, run: false | tee log}", "failed"),
        (
            f"{HEAD}- id: l\n  shell: bash\n  loop:\n    over: 1\n    steps:\n    {LINES % ''}",
            "failed",
        ),
    ],
)
def test_bash_stops_at_the_first_failure(offline, text, status):
    run = offline(text)
    assert run.status == status and bool(run.lines()) == (status == "completed")


BASH = "name: main\nshell: bash\nargs: {v: {required: true}}\nsteps:\n- id: a\n  run: |\n    "
CODE = "x[$(touch leaked)] ' \\n"


@pytest.mark.parametrize(
    "command",
    [
        "printf %s $'${args.v}'",
        "cat <<< ${args.v}",
        'list=(${args.v}); printf %s "${list[0]}"',
        "[[ ${args.v} == ${args.v} ]] && cat <(printf %s ${args.v})",
    ],
)
def test_a_value_stays_text_in_bash(offline, command):
    assert offline(BASH + command, {"v": CODE}).output == CODE


@pytest.mark.parametrize("command", ["[[ ${args.v} -eq 1 ]]", "(( ${args.v} ))"])
def test_bash_works_out_only_whole_numbers(offline, tmp_path, command):
    assert "whole number" in offline(BASH + command, {"v": CODE}).json["error"]
    assert not (tmp_path / "leaked").exists()
    assert offline(BASH + command, {"v": 1}).status == "completed"


def test_a_change_of_shell_is_an_edit(offline):
    run = offline(f"{HEAD}- {{id: a, run: ls, shell: sh}}\n{GATE}")
    run.edit(", shell: sh", "")
    assert run.resume().prompts == ["Go on"]
    run.edit("run: ls", "run: ls, shell: bash")
    with pytest.raises(Changed):
        run.resume()
