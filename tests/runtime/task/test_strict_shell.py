"""A command stops at its first failed line or stage, and everyday pipes still pass."""

import json
import subprocess
import sys

import pytest

from squadron_gen.syntax.pipes import with_pipe_checks
from tests.support.model_server import call

FLOOD = f"{sys.executable} -c 'while True: print(1)'"


def pipeline(command, **keys):
    return json.dumps({"name": "main", "steps": [{"id": "a", "run": command, **keys}]})


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("cd typo", 1),
        ("false | tee log", 1),
        ("false | true", 1),
        ("(echo a; exit 3) | head -1", 3),
        ("cat typo | sort | head -1", 1),
        ("grep x typo | wc -l", 2),
        ("echo a | grep x", 1),
        ("x=$(false | cat)", 1),
        ("x=$(cd typo; pwd)", 1),
        ("echo a | while read -r x; do cd typo; rm a.txt; done", 1),
        ("f() { false | cat; rm a.txt; }\nf", 1),
        ("case a in a|b) false | cat;; esac", 1),
        ("false | cat\necho ${PIPESTATUS[0]}", 1),
    ],
)
def test_nothing_runs_after_a_failure(offline, tmp_path, command, code):
    script, files = f"{command}\nrm -f *.txt", {"a.txt": ""}
    assert f"(exit {code})" in offline(pipeline(script), files=files).json["error"]
    assert (tmp_path / "a.txt").exists()


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("yes | head -1", "y"),
        ("seq 1000000 | sort -n | head -1", 1),
        (f"{FLOOD} | head -1", 1),
        (f"{FLOOD} | grep 1 | head -1", 1),
        ("while :; do echo a; done | head -1", "a"),
        ("x=$(yes | head -1); echo $x", "y"),
        ("if yes | grep -q y; then echo found; fi", "found"),
        ("grep nowhere /dev/null | wc -l", 0),
        ("echo a | LC_ALL=C grep x | sort | wc -l", 0),
        ("echo /dev/null | xargs grep x | wc -l", 0),
        ("false | cat || echo handled", "handled"),
        ("! false | cat\necho on", "on"),
        ("set +o pipefail\nfalse | cat\necho on", "on"),
    ],
)
def test_everyday_pipes_pass(offline, command, output):
    run = offline(pipeline(command))
    assert (run.status, run.output) == ("completed", output)


def test_sh_goes_on(offline):
    run = offline(pipeline("cd typo\nfalse | tee log\necho on", shell="sh"))
    assert run.output == "on"


def test_a_poll_is_strict(offline):
    wait = "{until: false | cat, every: 0.05}, timeout: 0.2"
    run = offline(f"name: main\nsteps: [{{id: a, wait: {wait}}}]")
    assert "Still waiting" in run.json["error"]


def test_a_tool_is_strict(offline, model, tmp_path):
    model.queue(call("clean"), "done")
    run = offline("""
        name: main
        tools: {clean: {description: Clean, run: "cd typo; touch ran"}}
        steps: [{id: a, spawn: {agent: anthropic, model: sonnet, task: Go, tools: [clean]}}]
    """)
    assert (run.status, len(model.requests)) == ("completed", 2)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "script",
    [
        "echo a | cat # b | c\necho 'd | e' \"f | g\" h\\|i | cat",
        "echo a |\n  # why\n  cat \\\n  | cat >&2 2>&1",
        "cat <<EOF | tr a b\na | a\nEOF\necho c",
        "cat <<'EOF' |\na\nEOF\ntr a b",
        'echo "$(cat <<EOF | tr a b\na\nEOF\n)"',
        "x=$(sh <<EOF | tr a b\necho a\nEOF\necho c | cat\n); echo $x",
        "echo `echo a | cat` $((1 | 2)) | cat",
        "for x in a b; do echo $x | cat; done | cat",
        "for ((n = 0; n < 2; n++)); do echo $n; done | cat",
        "for x\ndo echo $x\ndone | cat",
        "if echo a | grep -q b; then :; elif true | true; then echo c | cat; else :; fi|cat",
        "case a in (b|c) ;; a|d) echo e | cat ;& *) echo f|cat\nesac | cat",
        "[[ a =~ ^(a|b)$ || a < b ]] && echo yes | cat",
        "a=(1 2); b+=(3); echo ${a[@]} $b | cat",
        "function f { cat | cat; }; g()\n{ echo a | f; }; g",
        "diff <(echo a | cat) <(echo a) | cat; { echo b; } 2>&1 | (cat | cat)",
        "sh -c 'echo a >&2' |& cat; echo b >| out; cat < out | cat &> out2; cat out2",
        "echo a | cat & wait $!; until true | true; do :; done; echo done | cat",
        "echo $(case a in a) echo b | cat;; esac) | cat",
        ">out echo a | cat; A=1 sh -c 'echo $A' | cat",
    ],
)
def test_the_checks_change_nothing_in_a_script_that_succeeds(tmp_path, script):
    checked = with_pipe_checks(script)
    assert "_sq_pipe" in checked and checked.count("\n") == script.count("\n")
    before, after = (
        subprocess.run(
            ["bash", "-ec", text], cwd=tmp_path, capture_output=True, check=True
        )
        for text in (script, checked)
    )
    assert (after.stdout, after.stderr) == (before.stdout, before.stderr)
