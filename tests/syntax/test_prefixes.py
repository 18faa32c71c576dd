"""Variables for some commands of a script leave the script as it was."""

import os
import subprocess

import pytest

from squadron_gen.syntax.prefixes import CommandVariables

PROGRAMS = {"gh": 'echo "gh:${TOKEN-}"', "other": 'echo "other:$TOKEN"'}
# Stands for the program of that name, which sh starts, and bash in some places.
PROGRAMS["time"] = 'exec "$@"'
ANY_SHELL = {
    "time gh; other": "gh:secret other:",
    "A=1 time gh": "gh:secret",
    "true | time gh": "gh:secret",
    'gh() { command gh "$@"; }; gh; other': "gh:secret other:",
    "gh () ( command gh )\ngh": "gh:secret",
    "case gh in (gh) gh;; gh|tea) other;; esac": "gh:secret",
    "unset TOKEN; gh": "gh:",
    "(gh); ! (gh) || other": "gh:secret gh:secret other:",
}
BASH = {
    'tools=(gh jq); echo "${tools[@]}"; gh': "gh jq gh:secret",
    'declare -a tools=(\n gh\n jq\n); echo "${tools[@]}"': "gh jq",
    'said=($(gh)); echo "${said[@]}"': "gh:secret",
    "[[ tea =~ ^(gh|tea)$ ]] && gh": "gh:secret",
    "[[ a == b || gh == gh ]] && gh": "gh:secret",
    "time -p gh; time (gh); time { gh; }": "gh:secret gh:secret gh:secret",
}


@pytest.mark.parametrize(
    ("shell", "script", "said"),
    [(shell, *each) for shell in ("sh", "bash") for each in ANY_SHELL.items()]
    + [("bash", *each) for each in BASH.items()],
)
def test_only_the_wanted_commands_change(tmp_path, shell, script, said):
    for name, text in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    variables = CommandVariables({"TOKEN": "secret"}, lambda words: words[0] == "gh")
    script, own = variables.applied_to(script, is_bash=shell == "bash")
    assignments = "".join(f"{name}={value}\n" for name, value in own.items())
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TOKEN": ""}
    command = [shell, "-euc", assignments + script]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.stdout.split() == said.split(), done.stderr
